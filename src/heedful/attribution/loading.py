"""The choice of an explainer for a Transformers model."""

from typing import TYPE_CHECKING

from heedful.attribution.classifiers import TextClassifierExplainer
from heedful.attribution.generators import CausalExplainer, Seq2SeqExplainer
from heedful.errors import HeedfulError, UsageError
from heedful.models.devices import move_network, select_device
from heedful.models.pretrained import resolve_pretrained
lazy from heedful.attribution.images import ImageClassifierExplainer

if TYPE_CHECKING:
    from transformers import PreTrainedModel

type PretrainedExplainer = (
    TextClassifierExplainer | ImageClassifierExplainer | CausalExplainer | Seq2SeqExplainer
)

_TEXT_CLASSIFIER = "AutoModelForSequenceClassification"
_IMAGE_CLASSIFIER = "AutoModelForImageClassification"
_CAUSAL_MODEL, _SEQ2SEQ_MODEL = "AutoModelForCausalLM", "AutoModelForSeq2SeqLM"


def _select_auto_class(class_name: str, is_encoder_decoder: bool) -> str:
    """Transformers names a model's class after its head."""
    if "ForSequenceClassification" in class_name:
        return _TEXT_CLASSIFIER
    if "ForImageClassification" in class_name:
        return _IMAGE_CLASSIFIER
    if is_encoder_decoder:
        return _SEQ2SEQ_MODEL
    if class_name.endswith(("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")):
        return _CAUSAL_MODEL
    raise HeedfulError(
        f"cannot explain {class_name}: expected a text classifier, an image classifier, a causal"
        " language model or a sequence-to-sequence model"
    )


def load_explainer(
    model: str | PreTrainedModel,
    preprocessor: object | None,
    device: str | None,
    max_length: int,
    use_chat_template: bool,
) -> PretrainedExplainer:
    """`model` is a Hub name, a directory or a loaded model, which stays on its own device.

    `preprocessor` is a tokenizer or an image processor. By default it is loaded from the model's
    source.
    """
    if isinstance(model, str):
        source = resolve_pretrained(model)
        config = source.load_config()
        class_name = (config.architectures or [f"the {config.model_type} model {model}"])[0]
        auto_class = _select_auto_class(class_name, config.is_encoder_decoder)
        network = move_network(source.load_model(auto_class, config), select_device(device))
    else:
        network, source = model, None
        auto_class = _select_auto_class(type(model).__name__, model.config.is_encoder_decoder)
    if preprocessor is None:
        if not (source or network.name_or_path):
            raise UsageError("the model has no name or directory, so explain requires tokenizer=")
        source = source or resolve_pretrained(network.name_or_path)
        is_image = auto_class == _IMAGE_CLASSIFIER
        preprocessor = source.load_image_processor() if is_image else source.load_tokenizer()
    if auto_class == _TEXT_CLASSIFIER:
        return TextClassifierExplainer(network, preprocessor)
    if auto_class == _IMAGE_CLASSIFIER:
        return ImageClassifierExplainer(network, preprocessor)
    if auto_class == _CAUSAL_MODEL:
        return CausalExplainer(network, preprocessor, max_length, use_chat_template)
    return Seq2SeqExplainer(network, preprocessor, max_length)
