"""The loader for pretrained Transformers models, from the Hugging Face Hub or a local directory.

Loading runs no code from the model, sends only download requests, and restores the process's
environment, logging configuration and random state.
"""

import hashlib
import logging
import os
import sys
import threading
import warnings
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import torch

from heedful.errors import HeedfulError, is_out_of_memory, require_extra

if TYPE_CHECKING:
    from transformers import (
        BaseImageProcessor,
        PreTrainedConfig,
        PreTrainedModel,
        PreTrainedTokenizerBase,
    )

_CHECKSUM_PREFIX = "sha256:"
_LFS_POINTER_PREFIX = b"version https://git-lfs"
# The files besides the weights that determine a model's output. Saved models store a checksum
# over them, so this list is part of the stored format.
_AUXILIARY_FILE_PATTERNS = (
    "config.json",
    "*processor_config.json",
    "tokenizer*",
    "vocab*",
    "merges.txt",
    "bpe.codes",
    "*.model",
    "*.spm",
    "added_tokens.json",
    "special_tokens_map.json",
)
_MAX_TIMEOUT_SECONDS = 2_000_000  # the HTTP client overflows above 2**31 milliseconds
_LOAD_LOCK = threading.RLock()  # loading temporarily changes process-wide settings


@dataclass(frozen=True)
class PretrainedSource:
    """One version of a pretrained model. Create it with `resolve_pretrained`.

    Attributes:
        name: A Hub name, or the absolute path of a local directory.
        revision: The Hub commit, or `sha256:` and a checksum of the directory's model files.
        directory: The local directory, or the commit's snapshot in the Hub cache.
    """

    name: str
    revision: str
    directory: Path

    @property
    def _load_options(self) -> dict[str, object]:
        is_local = self.revision.startswith(_CHECKSUM_PREFIX)
        return {"trust_remote_code": False, "revision": None if is_local else self.revision}

    def load_config(self) -> PreTrainedConfig:
        with _isolate_loading(self.name) as transformers:
            settings, _ = transformers.PreTrainedConfig.get_config_dict(self.directory)
            if "pretrained_cfg" in settings:
                raise ValueError("timm models are not supported; use a Transformers model")
            # A config.json can name an attention kernel on the Hub, which is remote code.
            return transformers.AutoConfig.from_pretrained(
                self.name, attn_implementation=None, **self._load_options
            )

    def load_model(
        self,
        auto_class: str = "AutoModel",
        config: PreTrainedConfig | None = None,
        unused_modules: Collection[str] = (),
    ) -> PreTrainedModel:
        """Load the network in fp32 on the CPU, in evaluation mode.

        Args:
            auto_class: A Transformers class name, such as `AutoModelForSeq2SeqLM`.
            config: The result of `load_config`, if the caller has modified it.
            unused_modules: Names of submodules whose output the caller ignores. Only their
                weights may be absent from the checkpoint.
        """
        with _isolate_loading(self.name) as transformers:
            model, report = getattr(transformers, auto_class).from_pretrained(
                self.name,
                config=config or self.load_config(),
                dtype=torch.float32,
                weights_only=True,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # reported below, by name
                **self._load_options,
            )
            uninitialized = sorted(
                key
                for key in {
                    *report["missing_keys"],
                    *(key for key, *_ in report["mismatched_keys"]),
                }
                if not any(module in unused_modules for module in key.split("."))
            )
            if uninitialized:
                raise ValueError(
                    f"{len(uninitialized)} weights of {type(model).__name__} are missing from its "
                    f"checkpoint or have another name or shape, such as {uninitialized[0]}"
                )
        return model.eval()

    def load_tokenizer(self) -> PreTrainedTokenizerBase:
        with _isolate_loading(self.name) as transformers:
            config = self.load_config()
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                self.name, config=config, **self._load_options
            )
            # Without files, Transformers builds a tokenizer that maps every word to [UNK].
            # Byte and character tokenizers need no file.
            file_names = set(tokenizer.vocab_files_names.values()) - {"tokenizer_config.json"}
            if file_names and not any(
                (self.directory / name).is_file() for name in {*file_names, "tokenizer.json"}
            ):
                raise ValueError(f"it has no tokenizer: expected {' or '.join(sorted(file_names))}")
            added_tokens = tokenizer.added_tokens_decoder.items()
            added_ids = [token_id for token_id, token in added_tokens if not token.special]
            token_count = max(tokenizer.vocab_size, max(added_ids, default=0) + 1)
            vocab_size = getattr(config.get_text_config(), "vocab_size", token_count)
            if token_count > vocab_size:
                raise ValueError(
                    f"its tokenizer has {token_count} tokens, but its vocab_size is {vocab_size}"
                )
        return tokenizer

    def load_image_processor(self) -> BaseImageProcessor:
        with _isolate_loading(self.name) as transformers:
            try:
                return transformers.AutoImageProcessor.from_pretrained(
                    self.name, backend="pil", **self._load_options
                )
            except OSError as error:
                raise ValueError(
                    "it has no readable preprocessor_config.json, which defines its normalization"
                ) from error


def resolve_pretrained(name: str, revision: str | None = None) -> PretrainedSource:
    """Locate the model `name`, a Hub name or a local directory.

    Store the result's `name` and `revision`, and pass both to get the same model again: the Hub
    serves that commit, and a directory whose model files have changed is refused.
    """
    if Path(name).is_dir():
        directory = Path(name).resolve()
        with wrap_pretrained_errors(f"cannot load the pretrained model {directory}"):
            checksum = _compute_checksum(_find_model_files(directory))
            if revision not in (None, checksum):
                raise ValueError(
                    f"its files have changed since training (expected revision {revision}, found "
                    f"{checksum}); restore them, or train again"
                )
        return PretrainedSource(str(directory), checksum, directory)
    if Path(name).is_absolute() or name.startswith(".") or Path(name).exists():
        raise HeedfulError(f"cannot load the pretrained model {name}: it is not a directory")
    with _isolate_loading(name):
        from huggingface_hub import hf_hub_download

        snapshot = Path(hf_hub_download(name, "config.json", revision=revision)).parent
    return PretrainedSource(name, snapshot.name, snapshot)


@contextmanager
def wrap_pretrained_errors(message_prefix: str) -> Iterator[None]:
    """Convert a failure to a one-line HeedfulError, unless it is a lack of memory.

    The libraries report bad model files with many exception types, bare `Exception` included.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, HeedfulError) or is_out_of_memory(error):
            raise
        first_paragraph = str(error).strip().partition("\n\n")[0]
        cause = " ".join(first_paragraph.split())[:400] or type(error).__name__
        raise HeedfulError(f"{message_prefix}: {cause}") from error


def _find_model_files(directory: Path) -> list[Path]:
    """List the files that loading reads. Transformers prefers safetensors to pickled weights."""
    if not (directory / "config.json").is_file():
        raise ValueError("it has no config.json")
    paths = {*directory.glob("model*.safetensors")} or {*directory.glob("pytorch_model*.bin")}
    paths.update(path for pattern in _AUXILIARY_FILE_PATTERNS for path in directory.glob(pattern))
    return sorted((path for path in paths if path.is_file()), key=lambda path: path.name)


def _compute_checksum(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            if stream.peek().startswith(_LFS_POINTER_PREFIX):
                raise ValueError(f"{path.name} is a Git LFS pointer; run `git lfs pull` there")
            digest.update(os.fsencode(path.name) + hashlib.file_digest(stream, "sha256").digest())
    return _CHECKSUM_PREFIX + digest.hexdigest()


def _restore_environment(snapshot: dict[str, str]) -> None:
    for variable in os.environ.keys() - snapshot.keys():
        del os.environ[variable]
    os.environ.update(snapshot.items() - os.environ.items())


@contextmanager
def _isolate_loading(name: str) -> Iterator[ModuleType]:
    """Yield `transformers`, with telemetry, conversion requests and its load report disabled."""
    with _LOAD_LOCK, torch.random.fork_rng([]), warnings.catch_warnings(), ExitStack() as cleanup:
        # Some of the modules that Transformers imports set environment variables too.
        cleanup.callback(_restore_environment, dict(os.environ))
        os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
        with require_extra("encoder"):
            import transformers
            from huggingface_hub import constants, utils

        hub_settings = {
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_ETAG_TIMEOUT": min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS),
        }
        for setting, value in hub_settings.items():
            cleanup.callback(setattr, constants, setting, getattr(constants, setting))
            setattr(constants, setting, value)

        logger = logging.getLogger("transformers")
        cleanup.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        if not sys.stderr.isatty():
            previous_hook = transformers.logging.set_tqdm_hook(
                lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True})
            )
            cleanup.callback(transformers.logging.set_tqdm_hook, previous_hook)
            cleanup.enter_context(utils.disable_progress_bars())
        with wrap_pretrained_errors(f"cannot load the pretrained model {name}"):
            yield transformers
