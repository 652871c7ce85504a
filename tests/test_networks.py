"""Every architecture and attention mechanism of the translator."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional

import heedful
from heedful.generation.beam_search import beam_search
from heedful.models.output_layer import cross_entropy
from heedful.serialization.model_directory import open_model
from heedful.tasks.translate.config import TranslateConfig
from heedful.tasks.translate.modeling import TranslationNetwork
from heedful.tasks.translate.options import TranslateTrainOptions
from heedful.training.batching import pad_sequences

VARIANTS = [
    {}, {"arch": "transformer"}, {"arch": "bahdanau"}, {"arch": "sutskever"},
    {"arch": "sutskever", "reverse": False}, {"arch": "multiway"}, {"decoder": "feeding"},
    {"decoder": "conditioned", "attention": "recurrent"},
    {"attention": "dot", "normalizer": "sparsemax"},
    {"attention": "local", "bias": "position,markov"},
    {"attention": "recurrent", "bias": "fertility"},
    {"bias": "global-fertility,symmetry", "normalizer": "entmax"}, {"hard": "reinforce"},
    {"hard": "variational", "bias": "markov"}, {"hard": "exact", "normalizer": "sparsemax"},
]  # fmt: skip
parametrize_variants = pytest.mark.parametrize(
    "keywords", VARIANTS, ids=lambda keywords: " ".join(map(str, keywords.values()))
)
EOS = 0


def create_network(keywords, vocab_sizes=(9, 4), directions=((0, 1),)):
    torch.manual_seed(0)
    options = TranslateTrainOptions.parse({"out": "unused", **keywords}, "train")
    architecture = options.implied_architecture or "lstm"
    is_additive = architecture in ("bahdanau", "multiway") or options.biases
    fields = "biases", "decoder", "normalizer", "hard_attention_estimator", "reverse_source"
    config = TranslateConfig(
        architecture=architecture,
        hidden_size=16,
        dropout=0.0,
        vocab_size=vocab_sizes[1],
        encoder_layers=1,
        decoder_layers=2,
        attention=options.attention or ("additive" if is_additive else "general"),
        **{field: getattr(options, field) for field in fields},
    )
    return TranslationNetwork(config, vocab_sizes, directions).eval()


def create_model(keywords, vocab_sizes=(9, 4)):
    return create_network(keywords, vocab_sizes).models[0, 1]


def encode_sources(model, sources):
    return model.encode(*pad_sequences(sources, None))


def compute_mean_log_probs(model, source, targets):
    state = encode_sources(model, [source] * len(targets))
    targets = [[*target, EOS] for target in targets]
    token_losses = model.score_targets(state, *pad_sequences(targets, None)).token_losses
    return [-losses.mean().item() for losses in token_losses.split(list(map(len, targets)))]


@parametrize_variants
@torch.no_grad()
def test_a_wide_beam_equals_exhaustive_search(keywords):
    """This also verifies that incremental decoding equals teacher forcing, whatever the padding."""
    model = create_model(keywords)
    sources, max_lengths = [[3, 5, 0], [1, 2, 3, 4, 5, 6, 7, 8, 2, 2, 0], [7, 0]], [3, 1, 2]
    state, start_token_ids = encode_sources(model, sources), torch.full((3,), EOS)
    beams = beam_search(model, state, start_token_ids, EOS, np.array(max_lengths), beam_size=40)
    for source, max_length, beam in zip(sources, max_lengths, beams, strict=True):
        targets = [
            target
            for length in range(max_length + 1)
            for target in itertools.product([1, 2, 3], repeat=length)
        ]
        expected = dict(zip(targets, compute_mean_log_probs(model, source, targets), strict=True))
        actual = {tuple(hypothesis.token_ids): hypothesis.score for hypothesis in beam}
        assert actual == pytest.approx(expected, abs=1e-4)
        assert tuple(beam[0].token_ids) == max(expected, key=expected.get)


@torch.no_grad()
def test_beam_size_one_is_greedy():
    model = create_model({}, (9, 200))
    initial_state = state = encode_sources(model, [[3, 5, 0]])
    token_ids = [EOS]
    for _ in range(6):
        log_probs, state = model.step(torch.tensor(token_ids[-1:]), state)
        token_ids.append(int(log_probs.argmax()))
    [[best]] = beam_search(model, initial_state, torch.tensor([EOS]), EOS, np.array([6]), 1)
    assert best.token_ids == token_ids[1:]


@parametrize_variants
def test_every_variant_trains_saves_and_returns_attention(parallel_files, tmp_path, keywords):
    directory, options = tmp_path / "model", {"steps": 50, "size": 32, "memory": False}
    model = heedful.train("translate", *parallel_files, out=directory, **options, **keywords)
    assert open_model(directory).read_log()[-1]["valid_perplexity"] < 55  # unigrams give 65
    [result] = model.score(["The cat finds Bob."], ["Le chat trouve Bob."])
    assert result.attention.weights.any() == (keywords.get("arch") != "sutskever")
    assert "Bob" in model("The cat finds Bob.").output


@torch.no_grad()
def test_bahdanau_matches_the_papers_equations():
    model = create_model({"arch": "bahdanau"})
    encoder, decoder, attention = model.encoder, model.decoder, model.attention
    source_ids, input_ids = torch.tensor([3, 5, 0]), torch.tensor([0, 2, 1])

    def apply_gru(cell, projected_input, hidden):
        update_weight, reset_weight = cell.gates.weight.chunk(2)
        update_input, reset_input, candidate_input = projected_input.chunk(3)
        update = (update_input + update_weight @ hidden).sigmoid()
        reset = (reset_input + reset_weight @ hidden).sigmoid()
        candidate = (candidate_input + cell.candidate.weight @ (reset * hidden)).tanh()
        return (1 - update) * hidden + update * candidate

    def run_gru(layer, embeddings):
        states = [torch.zeros(16)]
        for embedding in embeddings:
            states.append(apply_gru(layer.cell, layer.input_projection(embedding), states[-1]))
        return torch.stack(states[1:])

    embeddings = encoder.embedding(source_ids)
    backward_states = run_gru(encoder.layers.backward_rnn, embeddings.flip(0)).flip(0)
    states = torch.cat([run_gru(encoder.layers.forward_rnn, embeddings), backward_states], 1)
    hidden, expected = model.initial_state_projection(backward_states[0]).tanh(), []
    keys = states @ attention.key.weight.T + attention.key.bias
    for embedding in decoder.embedding(input_ids):
        scores = (attention.query.weight @ hidden + keys).tanh() @ attention.v
        context = scores.softmax(0) @ states
        projected_input = decoder.input_projection(embedding) + decoder.context_projection(context)
        hidden = apply_gru(decoder.cell, projected_input, hidden)
        readout = decoder.readout(torch.cat([hidden, embedding, context]))
        expected.append(decoder.output(readout.view(2, -1).amax(0)))
    output = model.decode(input_ids[None], encode_sources(model, [source_ids.tolist()]))
    torch.testing.assert_close(model.compute_logits(output.features)[0], torch.stack(expected))


@torch.no_grad()
def test_the_condition_vector_decays_monotonically():
    model = create_model({"decoder": "conditioned"})
    output = model.decode(torch.tensor([[0, 1, 2, 3]]), encode_sources(model, [[3, 5, 0]]))
    assert (output.auxiliary_output.abs().diff(dim=1) < 0).all()


@torch.no_grad()
def test_hard_attention_depends_on_a_single_value():
    model = create_model({"hard": "exact"})
    state, input_ids = encode_sources(model, [[3, 5, 6, 7, 0]]), torch.tensor([[EOS]])
    output = model.decode(input_ids, state)
    state.memories[-1].values[0, torch.arange(8) != output.attention_weights.argmax()] = 99.0
    assert torch.equal(model.decode(input_ids, state).features, output.features)


def test_multiway_directions_share_their_attention():
    networks = [
        create_network(
            {"arch": "multiway"}, [9] * count, list(itertools.permutations(range(count), 2))
        )
        for count in (2, 3, 4)
    ]
    parameter_counts = [sum(map(torch.numel, network.parameters())) for network in networks]
    assert not np.diff(parameter_counts, 2).any()  # linear in the number of languages
    model, core = networks[1].models[0, 1], networks[1].core
    state = encode_sources(model, [[3, 0]])
    model.score_targets(state, *pad_sequences([[2, 0]], None)).loss.backward()
    trained = {name for name, parameter in core.named_parameters() if parameter.grad is not None}
    assert trained >= {
        "attention.v",
        "languages.0.projection.weight",
        "languages.1.initial_state_projection.weight",
    }
    unused_prefixes = "languages.2", "languages.0.decoder", "languages.1.encoder"
    assert not any(name.startswith(unused_prefixes) for name in trained)


def test_multiway_translates_in_the_requested_direction(
    run_cli, parallel_files, parallel_text, write_file
):
    # A third language: English with each letter replaced by a Cyrillic one.
    cipher = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопщрстувшжыз")
    third_path = write_file(
        "train.ru", [line.lower().translate(cipher) for line in parallel_text[0][100:]]
    )
    options = "--arch", "multiway", "--size", 32, "--steps", 90, "--no-memory", "--out", "model"
    assert run_cli("train", "translate", *parallel_files, third_path, *options).code == 0
    for source, target, text in (
        ("fr", "ru", "Le chat trouve le sac."),
        ("ru", "en", "the cat finds a bag.".translate(cipher)),
    ):
        result = run_cli("run", "model", "--from", source, "--to", target, stdin=text.encode())
        assert result.code == 0, result.err
        letters = list(filter(str.isalpha, result.out))
        assert {letter.isascii() for letter in letters} == {target == "en"}
    result = run_cli("run", "model")
    assert result.code == 2
    assert "fr to ru" in result.err


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"arch": "sutskever", "normalizer": "entmax"}, "has no attention"),
        ({"hard": "exact", "attention": "recurrent"}, "must not feed the next step"),
        ({"hard": "exact", "attention": "local"}, "sum to one"),
        ({"arch": "transformer", "decoder": "conditioned"}, "recurrent step"),
        ({"bias": "position,nope"}, "choose from position, markov"),
        ({"heads": 2}, "has no option heads"),
    ],
)
def test_incompatible_options_are_rejected_with_a_reason(
    parallel_files, tmp_path, keywords, reason
):
    with pytest.raises(heedful.UsageError, match=reason):
        heedful.train("translate", *parallel_files, out=tmp_path / "model", **keywords)


def test_fused_cross_entropy_matches_pytorch():
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((50, 32), (600, 32), (600,))]
    target_ids, output_grad = torch.randint(600, (50,)), torch.rand(50)
    logits, actual = functional.linear(*inputs), cross_entropy(*inputs, target_ids, 0.1)
    expected = functional.cross_entropy(logits, target_ids, reduction="none")
    torch.testing.assert_close(actual, expected)
    smoothed = functional.cross_entropy(logits, target_ids, reduction="none", label_smoothing=0.1)
    gradients = (torch.autograd.grad(losses, inputs, output_grad) for losses in (actual, smoothed))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
