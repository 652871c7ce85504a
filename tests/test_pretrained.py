"""The pretrained-model loader and the frozen encoders, on tiny randomly initialized models."""

import json
import logging
import os
import shutil
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from string import ascii_lowercase
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from heedful.errors import HeedfulError
from heedful.models.pretrained import resolve_pretrained
from heedful.models.pretrained_encoders import ImageEncoder, TextEncoder

TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *ascii_lowercase]
TOKENS += [f"##{letter}" for letter in ascii_lowercase]
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT_SIZES = SIZES | {"vocab_size": len(TOKENS), "intermediate_size": 16}
SENTENCE = ["the", "cat", "sat"]
IMAGES = np.random.default_rng(0).integers(0, 256, (2, 32, 48, 3), dtype=np.uint8)
BF16_TOLERANCE = {"atol": 0.05, "rtol": 0.05}


def save_text_model(directory, model):
    vocabulary = {token: index for index, token in enumerate(TOKENS)}
    transformers.BertTokenizer(vocabulary).save_pretrained(directory)
    model.save_pretrained(directory)
    return str(directory)


def create_bert(model_class="BertModel"):
    return getattr(transformers, model_class)(transformers.BertConfig(**TEXT_SIZES)).eval()


def update_config(directory, **settings):
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def rewrite_weights(directory, transform):
    path = directory / "model.safetensors"
    weights = {key: tensor.clone() for key, tensor in load_file(path).items()}
    save_file(transform(weights), path, {"format": "pt"})


@pytest.fixture
def bert_directory(tmp_path):
    save_text_model(tmp_path / "bert", create_bert())
    return tmp_path / "bert"


def test_subword_states_match_transformers_and_its_word_ids(tmp_path):
    model = create_bert("BertForMaskedLM")  # its checkpoint has no pooler
    encoder = TextEncoder(save_text_model(tmp_path, model))
    inputs = encoder.tokenizer(SENTENCE, is_split_into_words=True, return_tensors="pt")
    hidden_states, word_indices = encoder.encode_subwords([SENTENCE, ["a"]])[0]
    assert word_indices.tolist() == inputs.word_ids()[1:-1]
    expected = model.bert(**inputs).last_hidden_state[0, 1:-1]
    torch.testing.assert_close(hidden_states, expected, **BF16_TOLERANCE)


LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"
CORRUPTIONS = {
    "has no tokenizer": lambda path: [file.unlink() for file in path.glob("tokenizer*")],
    "has no config.json": lambda path: (path / "config.json").unlink(),
    "no file named model.safetensors": lambda path: (path / "model.safetensors").unlink(),
    "model.safetensors is a Git LFS": lambda path: (path / "model.safetensors").write_text(
        LFS_POINTER
    ),
    "tokenizer.json is a Git LFS": lambda path: (path / "tokenizer.json").write_text(LFS_POINTER),
    "header": lambda path: (path / "model.safetensors").write_bytes(b"truncated"),
    "37 weights of BertModel are missing": lambda path: rewrite_weights(
        path, lambda weights: {f"student.{key}": value for key, value in weights.items()}
    ),
    "such as encoder.layer.2": lambda path: update_config(path, num_hidden_layers=3),
    "another name or shape": lambda path: update_config(path, intermediate_size=8),
    "NaN": lambda path: rewrite_weights(
        path, lambda weights: {key: value * torch.nan for key, value in weights.items()}
    ),
    "tokenizer has 99 tokens": lambda path: transformers.BertTokenizer(
        {token: index for index, token in enumerate([*TOKENS, *map(str, range(42))])}
    ).save_pretrained(path),
    "timm models are not supported": lambda path: (path / "config.json").write_text(
        '{"architecture": "resnet18", "pretrained_cfg": {}}'
    ),
    "not a directory": shutil.rmtree,
}


@pytest.mark.parametrize("message", CORRUPTIONS)
def test_unusable_directory_is_refused_with_its_cause(bert_directory, message):
    CORRUPTIONS[message](bert_directory)
    with pytest.raises(HeedfulError, match=message) as raised:
        TextEncoder(str(bert_directory))
    assert str(bert_directory) in str(raised.value) and "\n" not in str(raised.value)


def test_classifier_without_trained_head_is_refused(bert_directory):
    with pytest.raises(HeedfulError, match=r"such as classifier\.bias"):
        resolve_pretrained(str(bert_directory)).load_model("AutoModelForSequenceClassification")


@pytest.mark.parametrize(
    "model_class, settings",
    [
        ("XLNetModel", {"d_model": 16, "n_layer": 2, "n_head": 2, "d_inner": 16}),
        ("LongformerModel", TEXT_SIZES | {"attention_window": 4}),
        ("T5EncoderModel", {"d_model": 16, "num_layers": 2, "num_heads": 2, "d_ff": 16}),
    ],
)
def test_other_text_architectures_encode_long_sentences(tmp_path, model_class, settings):
    model_type = getattr(transformers, model_class)
    model = model_type(model_type.config_class(**settings | {"vocab_size": len(TOKENS)}))
    encoder = TextEncoder(save_text_model(tmp_path, model), select_layer_count=lambda config: 1)
    hidden_states, word_indices = encoder.encode_subwords([SENTENCE * 70])[0]
    assert hidden_states.shape == (630, 16) and word_indices[-1] == 209
    assert hidden_states.std(1).min() > 0.5  # every row is layer-normalized output


def test_model_without_token_states_or_of_another_modality_is_refused(tmp_path):
    model = transformers.DPRQuestionEncoder(transformers.DPRConfig(**TEXT_SIZES))
    with pytest.raises(HeedfulError, match=r"model_type dpr.*hidden state for each token"):
        TextEncoder(save_text_model(tmp_path, model))
    with pytest.raises(HeedfulError, match="encoder of images: its input is input_ids"):
        ImageEncoder(str(tmp_path))


def test_revision_changes_with_model_files_only(bert_directory):
    revision = resolve_pretrained(str(bert_directory)).revision
    (bert_directory / "notes.txt").write_text("unrelated")
    assert TextEncoder(str(bert_directory), revision).source.revision == revision
    create_bert().save_pretrained(bert_directory)
    with pytest.raises(HeedfulError, match="files have changed since training"):
        TextEncoder(str(bert_directory), revision)


def test_image_encoder_uses_the_models_own_normalization(tmp_path):
    config = transformers.ViTConfig(**SIZES, intermediate_size=16, image_size=32, patch_size=16)
    model = transformers.ViTModel(config).eval()
    model.save_pretrained(tmp_path)

    def assert_normalization(encoder, mean, std):
        pixels = torch.from_numpy((IMAGES / 255 - mean) / std).permute(0, 3, 1, 2).float()
        output = model(pixels, output_hidden_states=True, interpolate_pos_encoding=True)
        actual = encoder.compute_feature_maps(IMAGES)[1].flatten(2).mT
        torch.testing.assert_close(actual, output.hidden_states[-1][:, 1:], **BF16_TOLERANCE)

    encoder = ImageEncoder(str(tmp_path), use_imagenet_normalization=True)
    assert_normalization(encoder, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    with pytest.raises(HeedfulError, match=r"preprocessor_config\.json"):
        ImageEncoder(str(tmp_path))
    transformers.ViTImageProcessorPil().save_pretrained(tmp_path)
    assert_normalization(ImageEncoder(str(tmp_path)), 0.5, 0.5)


def test_swin_returns_feature_grids(tmp_path):
    config = transformers.SwinConfig(embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=2)
    transformers.SwinModel(config).save_pretrained(tmp_path)
    transformers.ViTImageProcessorPil().save_pretrained(tmp_path)
    assert ImageEncoder(str(tmp_path)).compute_feature_maps(IMAGES)[1].shape == (2, 16, 4, 6)


def test_code_named_by_the_model_is_not_run(bert_directory):
    marker = bert_directory / "executed"
    (bert_directory / "custom.py").write_text(f"open({str(marker)!r}, 'w')")
    auto_map = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    update_config(bert_directory, auto_map=auto_map, attn_implementation="example/kernel")
    assert TextEncoder(str(bert_directory)).model.config._attn_implementation == "sdpa"
    update_config(bert_directory, model_type="custom")
    with pytest.raises(HeedfulError, match="custom code"):
        TextEncoder(str(bert_directory))
    assert not marker.exists()


def test_loading_restores_global_state(bert_directory):
    def get_global_state():
        return (
            dict(os.environ),
            torch.get_rng_state().tolist(),
            logging.getLogger("transformers").level,
            transformers.logging.is_progress_bar_enabled(),
            transformers.logging.set_tqdm_hook(None),
            constants.HF_HUB_DISABLE_TELEMETRY,
        )

    rewrite_weights(  # the absent pooler is initialized randomly
        bert_directory, lambda weights: {key: weights[key] for key in weights if "pool" not in key}
    )
    expected = get_global_state()
    TextEncoder(str(bert_directory))
    assert get_global_state() == expected


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A loopback Hub. `commits` maps hashes to directories, and the last one is `main`."""
    state = SimpleNamespace(commits={}, requests=[])

    class Handler(BaseHTTPRequestHandler):
        def send_file(self):
            state.requests.append((self.command, self.path, self.headers["User-Agent"]))
            revision, _, file_name = self.path.partition("/resolve/")[2].partition("/")
            commit = revision if revision in state.commits else list(state.commits)[-1]
            path = state.commits[commit] / file_name
            content = path.read_bytes() if path.is_file() else b""
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", commit)
            self.send_header("X-Error-Code", "" if content else "EntryNotFound")
            self.send_header("ETag", sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        do_GET = do_HEAD = do_POST = send_file

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield state
        server.shutdown()


def test_hub_model_is_pinned_and_only_downloaded(hub, tmp_path, monkeypatch):
    conversion_requests = []
    monkeypatch.setattr(
        "transformers.modeling_utils.auto_conversion",
        lambda *args, **kwargs: conversion_requests.append(args),
    )

    def publish_commit(commit):
        model, directory = create_bert(), tmp_path / commit
        model.config.save_pretrained(directory)
        torch.save(model.state_dict(), directory / "pytorch_model.bin")
        hub.commits[commit] = directory
        return model.embeddings.word_embeddings.weight

    def load_embeddings(revision):
        model = resolve_pretrained("example/bert", revision).load_model()
        return model.embeddings.word_embeddings.weight

    old_embeddings = publish_commit("a" * 40)
    revision = resolve_pretrained("example/bert").revision
    new_embeddings = publish_commit("b" * 40)
    assert revision == "a" * 40
    assert torch.equal(load_embeddings(revision), old_embeddings)
    assert torch.equal(load_embeddings(None), new_embeddings)
    assert not conversion_requests
    for method, path, user_agent in hub.requests:
        assert method in ("GET", "HEAD") and "/example/bert/resolve/" in path
        assert "agent/" not in user_agent
