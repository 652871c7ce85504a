"""`explain`, on tiny random Transformers models and on heedful's own models."""

import copy
import json
import string
from functools import cache

import numpy as np
import pytest
import torch
from models.record import RECORDED_DIRECTORY
from PIL import Image
lazy import transformers

import heedful
from heedful.attribution import ablation, words
from heedful.attribution.black_box import BlackBoxExample, BlackBoxExplainer
from heedful.attribution.explainer import Method
from heedful.attribution.results import explain_examples
from heedful.evidence import Axis, write_page

TEXT = "a dull plot, but fine acting"
METHODS = "auto", "gradient", "ablation", "integrated-gradients", "attention", "rollout"
PIXELS = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
TEXT_KINDS = "bert", "bart-classifier", "gpt2-classifier", "llama", "t5"


def create_tokenizer(kind):
    if kind in ("bert", "bart-classifier", "t5"):
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ",", *string.ascii_lowercase]
        tokens += [f"##{letter}" for letter in string.ascii_lowercase]
        tokenizer = transformers.BertTokenizer({token: index for index, token in enumerate(tokens)})
        tokenizer.model_max_length = 128
        return tokenizer
    from tokenizers.pre_tokenizers import ByteLevel

    tokens = ["<|endoftext|>", *sorted(ByteLevel.alphabet())]
    return transformers.GPT2Tokenizer({token: index for index, token in enumerate(tokens)}, [])


@cache
def create_model(kind, seed=0):
    """Return a random model and its tokenizer or image processor."""
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 16, "initializer_range": 0.4}
    if kind == "vit":
        config = transformers.ViTConfig(image_size=32, patch_size=8, **sizes)
        processor = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})
        return transformers.ViTForImageClassification(config).eval(), processor
    tokenizer = create_tokenizer(kind)
    vocab_size = len(tokenizer)
    match kind:
        case "bert":
            config = transformers.BertConfig(vocab_size=vocab_size, num_labels=3, **sizes)
            model = transformers.BertForSequenceClassification(config)
        case "bart-classifier":
            config = transformers.BartConfig(
                vocab_size=vocab_size, d_model=16, encoder_layers=1, decoder_layers=1,
                encoder_ffn_dim=16, decoder_ffn_dim=16, pad_token_id=0, eos_token_id=3,
                init_std=0.4,
            )  # fmt: skip
            model = transformers.BartForSequenceClassification(config)
        case "gpt2-classifier":
            config = transformers.GPT2Config(
                vocab_size=vocab_size, n_embd=16, n_layer=2, n_head=2, initializer_range=0.4,
                bos_token_id=0, eos_token_id=0,
            )  # fmt: skip
            model = transformers.GPT2ForSequenceClassification(config)
        case "llama":
            config = transformers.LlamaConfig(vocab_size=vocab_size, num_key_value_heads=1, **sizes)
            model = transformers.LlamaForCausalLM(config)
        case "t5":
            config = transformers.T5Config(
                vocab_size=vocab_size, d_model=16, d_kv=8, d_ff=16, num_layers=2, num_heads=2,
                decoder_start_token_id=0, eos_token_id=3,
            )  # fmt: skip
            model = transformers.T5ForConditionalGeneration(config)
    return model.eval(), tokenizer


def explain(kind, *fields, seed=0, **options):
    model, tokenizer = create_model(kind, seed)
    if kind in ("llama", "t5"):
        options = {"target": "so good"} | options
    fields = fields or [PIXELS if kind == "vit" else TEXT]
    return heedful.explain(model, *fields, tokenizer=tokenizer, **options)


@pytest.fixture(scope="module")
def get_directory(tmp_path_factory):
    @cache
    def save_model(kind):
        directory = tmp_path_factory.mktemp(kind)
        for part in create_model(kind):
            part.save_pretrained(directory)
        return directory

    return save_model


@pytest.mark.parametrize("kind", [*TEXT_KINDS, "vit"])
@pytest.mark.parametrize("method", METHODS)
def test_map_has_whole_words_and_changes_with_randomized_weights(kind, method):
    options = {"method": method} | ({"samples": 4} if method in METHODS[2:4] else {})
    result = explain(kind, **options)
    attention = result.attention
    if kind == "vit":
        assert attention.weights.shape == (1, 16)
    else:
        assert attention.inputs.labels == tuple(TEXT.split())
    assert attention.outputs.labels == (
        ("so", "good") if kind in ("llama", "t5") else (result.output,)
    )
    assert 0 < np.abs(attention.weights).max() <= 1 + 1e-6
    assert 0 <= result.faithfulness.top_masked_probability <= 1
    randomized = explain(kind, seed=1, target=result.output, **options).attention
    assert np.abs(randomized.weights - attention.weights).max() > 0.05 * attention.weights.max()


@pytest.mark.parametrize("kind", TEXT_KINDS)
def test_result_is_independent_of_the_batch(kind):
    alone, (_, batched, blank) = explain(kind), explain(kind, [f"{TEXT} and more", TEXT, " "])
    np.testing.assert_allclose(batched.attention.weights, alone.attention.weights, atol=2e-3)
    assert batched.faithfulness.to_json() == pytest.approx(alone.faithfulness.to_json(), abs=1e-3)
    assert blank.to_json()["faithfulness"] is None
    assert "input is empty" in blank.warning


def test_classifier_faithfulness_equals_masking_the_text():
    (model, tokenizer), result = create_model("bert"), explain("bert")
    top_indices = np.argsort(-result.attention.weights[0])[:2]
    masked_words = [
        "[MASK]" * len(word) if index in top_indices else word
        for index, word in enumerate(TEXT.split())
    ]
    inputs = tokenizer([TEXT, " ".join(masked_words)], return_tensors="pt")
    probabilities = model(**inputs).logits.softmax(1).detach()
    expected = probabilities[:, probabilities[0].argmax()].tolist()
    actual = result.faithfulness.probability, result.faithfulness.top_masked_probability
    assert actual == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_generator_faithfulness_equals_deleting_from_the_text(kind):
    (model, tokenizer), text = create_model(kind), f" {TEXT}"
    result = explain(kind, text, target="x")
    kept_indices = np.sort(np.argsort(-result.attention.weights[0])[2:])
    prompt = "".join(f" {TEXT.split()[index]}" for index in kept_indices)
    if kind == "llama":
        token_ids = tokenizer(f"{prompt} x", return_tensors="pt").input_ids
        logits, target_ids = model(token_ids).logits[0, -3:-1], token_ids[0, -2:]
    else:
        inputs = tokenizer(prompt, text_target="x", return_tensors="pt")
        logits = model(inputs.input_ids, labels=inputs.labels).logits[0, 1:2]
        target_ids = inputs.labels[0, 1:2]
    expected = logits.softmax(1).gather(1, target_ids[:, None]).prod().item()
    assert result.faithfulness.top_masked_probability == pytest.approx(expected, rel=1e-3)


def test_output_is_the_greedy_continuation():
    model, tokenizer = create_model("llama")
    inputs = tokenizer(TEXT, return_tensors="pt")
    token_ids = model.generate(**inputs, max_new_tokens=8)[0, len(TEXT) :]
    expected = tokenizer.decode(token_ids, skip_special_tokens=True).strip()
    assert explain("llama", target=None, length=8).output == expected != ""


def test_integrated_gradients_equal_a_riemann_sum():
    (model, tokenizer), step_count = create_model("bert"), 400
    token_ids, table = torch.tensor(tokenizer.encode("a b c d")), model.get_input_embeddings()
    difference = (table(token_ids) - table.weight[tokenizer.mask_token_id]).detach()
    difference[[0, -1]] = 0
    remaining = (torch.arange(step_count)[:, None, None] + 0.5) / step_count
    points = table(token_ids) - remaining * difference
    log_odds = model(inputs_embeds=points).logits.softmax(1)[:, 1].logit()
    expected = (torch.autograd.grad(log_odds.sum(), points)[0] * difference).sum((0, 2))[1:-1]
    result = explain("bert", "a b c d", method="integrated-gradients", target="label_1")
    np.testing.assert_allclose(
        result.attention.weights[0], expected / expected.abs().max(), atol=0.02
    )


def test_raw_attention_equals_the_models_own():
    model, tokenizer = copy.deepcopy(create_model("llama"))
    model.set_attn_implementation("eager")
    output = model(**tokenizer("a b x", return_tensors="pt"), output_attentions=True)
    weights = output.attentions[0][0, 1, 2:4].mean(0).detach()  # the queries that predict " x"
    result = explain("llama", "a b", target="x", method="attention", layer=0, head=1)
    np.testing.assert_allclose(result.attention.weights[0], [weights[0], weights[1:3].sum()], 1e-4)


def test_loaded_model_keeps_its_settings():
    model, tokenizer = copy.deepcopy(create_model("gpt2-classifier"))
    with torch.inference_mode():
        result = heedful.explain(model.train(), TEXT, tokenizer=tokenizer)
        heedful.explain(model, TEXT, tokenizer=tokenizer, method="rollout")
    np.testing.assert_array_equal(
        result.attention.weights, explain("gpt2-classifier").attention.weights
    )
    assert model.training and model.config.pad_token_id is None
    assert model.config._attn_implementation == "sdpa"
    assert all(tensor.requires_grad and tensor.grad is None for tensor in model.parameters())


def test_chat_template_is_neither_shown_nor_masked():
    tokenizer = create_tokenizer("llama")
    tokenizer.chat_template = "user:{{ messages[0].content }}\nassistant:"
    encoding = words.encode_chat_message(tokenizer, "a é\nb")
    assert encoding.axis.labels == ("a", "é", "b")
    assert encoding.word_indices.tolist() == [-1] * 5 + [0, 1, 1, 1, -1, 2] + [-1] * 11


def test_words_are_located_without_offsets_and_in_unspaced_text():
    encoding = words.encode_texts(transformers.ByT5Tokenizer(), ["ab é"])
    assert encoding.word_indices.tolist() == [0, 0, 1, 1, 1, -1]
    tokenizer = create_tokenizer("llama")
    output = words.decode_output(tokenizer, [*tokenizer.encode(" 猫が好き"), 0])
    assert output.axis.labels == tuple("猫が好き")
    assert output.word_indices.tolist() == [0] * 4 + [1] * 3 + [2] * 3 + [3] * 3 + [-1]


def explain_logistic_model(effects, attention_weights, method):
    def score_maskings(maskings):
        return -np.logaddexp(0, 1 - maskings @ effects)[:, None]

    inputs = Axis.of_text("w " * len(effects))
    example = BlackBoxExample.from_attention(
        inputs, Axis(("y",)), "y", attention_weights, score_maskings
    )
    return explain_examples(BlackBoxExplainer(""), [example], Method(method))[0]


def test_ablation_recovers_signed_effects_despite_misleading_attention():
    effects, attention_weights = np.array([0, 4, 0, -2, 1, 0, 0, 0, 0, 0]), np.eye(10)[[3]]
    result = explain_logistic_model(effects, attention_weights, "auto")
    np.testing.assert_allclose(result.attention.weights[0], effects / 4, atol=0.15)
    assert "top 2 of 10 words takes the output's probability from 0.88 to 0.05" in result.summary
    assert "no better" not in result.summary
    assert (
        "no better than random"
        in explain_logistic_model(effects, attention_weights, "attention").summary
    )


def test_ablation_maskings_are_complementary_and_differ_from_the_tests():
    maskings = ablation.sample_half_maskings(11, 20)
    assert set(maskings.sum(1)) == {4, 5, 6, 7}  # the test masks 3
    assert (maskings[::2] + maskings[1::2] == 1).all()


def test_command_reads_lines_tables_and_images(run_cli, write_file, get_directory):
    result = run_cli("explain", "--json", get_directory("bert"), stdin=f"{TEXT}\n\n".encode())
    record, blank = map(json.loads, result.lines)
    assert record == json.loads(json.dumps(explain("bert").to_json()))
    assert blank["faithfulness"] is None
    table = write_file("pairs.csv", ["text,pair,target", "a b,c,label_2"])
    output, top_words, summary = run_cli("explain", get_directory("bert"), table).out.split("\t")
    assert (output, top_words.count(","), summary[:24]) == (
        "LABEL_2",
        2,
        "Masking the top 1 of 3 w",
    )
    labelled = write_file("labelled.tsv", [f"{TEXT}\t1"])
    assert run_cli("explain", get_directory("bert"), labelled, "--json").lines == result.lines[:1]
    Image.fromarray(PIXELS).save("image.png")
    result = run_cli("explain", get_directory("vit"), "image.png", "--svg", "figure.svg", "--show")
    assert "of 16 patches" in result.out


@pytest.mark.parametrize(
    ("kind", "arguments", "content", "code", "message"),
    [
        ("bert", [], ["a", "b " * 200], 1, "in.txt:2: the text has 202 tokens"),
        ("bert", ["--target", "good"], ["a"], 1, "has no class 'good'"),
        ("bert", ["--layer", "0"], ["a"], 2, "--layer requires --method attention"),
        ("t5", ["--method", "attention", "--target", "a", "--head", "2"], ["a"], 2, "0 to 1"),
        ("bert", ["--html", "in.txt"], ["a"], 2, "in.txt"),
        ("bert", ["pairs.tsv"], ["a"], 1, "pairs.tsv:1: a table of several columns needs a header"),
        ("vit", [], ["a"], 1, "in.txt: not a PNG"),
    ],
)
def test_bad_input_is_refused(
    run_cli, write_file, get_directory, kind, arguments, content, code, message
):
    write_file("pairs.tsv", ["it rains\tit is wet"])
    result = run_cli("explain", get_directory(kind), write_file("in.txt", content).name, *arguments)
    assert result.code == code
    assert message in result.err


def test_unsupported_models_are_refused(encoder_directories):
    with pytest.raises(heedful.HeedfulError, match="cannot explain BertModel"):
        heedful.explain(encoder_directories[0], TEXT)
    with pytest.raises(heedful.UsageError, match="task gaze"):
        heedful.explain(next(RECORDED_DIRECTORY.glob("format-1/gaze-*/")), TEXT)


STORY = "Then Ada found the kite. Then Boris sold the drum. Ada went to the garden."
TASK_INPUTS = {
    "translate-converged": "The cat finds a ball. The dog sleeps.",
    "name-pointer": "function f() { return this.size + this.count; }",
    "lm-lstm": "The cat finds",
    "parse-pointer": "who found the drum",
    "read-windows": (STORY, "___ found the kite."),
    "choose-match": (STORY, "Who found the kite?", ["Ada", "Boris"]),
    "rank-match": ("Who found the kite?", [STORY, "Nobody knows."]),
    "memory-pointer": (STORY, "Where is Ada?"),
}


@pytest.mark.parametrize("variant", TASK_INPUTS)
def test_own_model_is_explained_with_its_own_output(variant):
    model, value = heedful.load(RECORDED_DIRECTORY / "format-1" / variant), TASK_INPUTS[variant]
    task = variant.partition("-")[0]
    options = {"length": 6} if task == "lm" else {}
    (expected,), (result,) = model([value], **options), heedful.explain(model, [value], **options)
    assert result.output == expected.output
    assert np.abs(result.attention.weights).max() == 1
    assert result.faithfulness.random_masked_probability != result.faithfulness.probability
    assert heedful.explain(model, [value], method="attention", **options)[0].faithfulness
    probabilities = result.attention.values["probability"]
    if task in ("translate", "name", "parse"):
        expected_probabilities = expected.attention.values["probability"][: len(probabilities)]
        assert probabilities == pytest.approx(expected_probabilities, rel=1e-3)
    elif task in ("read", "memory"):
        assert probabilities == pytest.approx([expected.score], rel=1e-3)
    elif task == "lm":
        bits = expected.surprisals[len(value.split()) :][: len(probabilities)]
        assert -np.log2(probabilities) == pytest.approx(bits, rel=1e-3)


def test_translator_attribution_finds_the_source_word(run_cli, translator_directory):
    result = run_cli(
        "explain", translator_directory, "--json", stdin=b"The dog finds the red ball.\n"
    )
    record = json.loads(result.out)
    attention = record["attention"]
    row = attention["weights"][attention["outputs"]["labels"].index("chien")]
    assert attention["inputs"]["labels"][np.argmax(row)] == "dog"
    faithfulness = record["faithfulness"]
    assert faithfulness["comprehensiveness"] > faithfulness["random_comprehensiveness"] + 0.2


def test_page_shows_signs_and_faithfulness(open_page, tmp_path):
    result = explain_logistic_model(np.array([4, -2, 0, 0, 0]), np.zeros((1, 5)), "auto")
    write_page(tmp_path / "page.html", [result.card()])
    page = open_page(None)
    assert result.summary in page.inner_text("article")
    assert "counts against the output" in page.inner_text(".legend")
    read_style = "word => [word.title, getComputedStyle(word).backgroundColor]"
    positive, negative = (
        word.evaluate(read_style) for word in page.locator("article .word").all()[:2]
    )
    assert positive == ["100%", "rgb(79, 70, 229)"]
    assert negative[0].startswith("−") and negative[1].startswith("rgba(200, 30, 30")
    assert 'fill="#c81e1e" fill-opacity="0.7' in result.attention.to_svg()
