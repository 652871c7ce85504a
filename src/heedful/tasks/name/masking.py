"""What `explain` masks in a function: the subtokens of its code and of its context."""

from heedful.attribution.black_box import BlackBoxExample, BlackBoxExplainer
from heedful.errors import UsageError
from heedful.tasks.name.functions import Function
from heedful.tasks.name.predictor import FunctionNamePredictor
from heedful.tasks.name.results import FunctionNamePrediction
from heedful.tasks.shared.masking import create_sequence_example

EXPLAINER = BlackBoxExplainer(
    "A masked subtoken is replaced by an unknown one.", item_name="subtoken"
)


def create_example(
    predictor: FunctionNamePredictor, function: Function | str, result: FunctionNamePrediction
) -> BlackBoxExample:
    if result.score_best_name is None:
        raise UsageError("cannot explain a tfidf model: it gives no probabilities")
    return create_sequence_example(result, result.score_best_name.score_maskings)
