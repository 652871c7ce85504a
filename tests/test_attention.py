import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from heedful import attention
from heedful.attention import hard
from heedful.attention.linear import apply_linear, defer_weight_gradients

MECHANISMS = {
    "dot": attention.DotAttention,
    "general": lambda: attention.GeneralAttention(8, 8, normalizer=attention.entmax15),
    "additive": lambda: attention.AdditiveAttention(8, 8, normalizer=attention.sparsemax),
    "local": lambda: attention.LocalAttention(8, 8, window=2),
    "heads": lambda: attention.MultiHeadAttention(8, 2),
    "recurrent": lambda: attention.RecurrentAttention(8, 8),
    "biased": lambda: attention.BiasedAttention(attention.RecurrentAttention(8, 8), 8),
    "biased local": lambda: attention.BiasedAttention(attention.LocalAttention(8, 8, window=2), 8),
}


@pytest.fixture(autouse=True)
def seed_generator():
    torch.manual_seed(0)


@pytest.fixture(params=MECHANISMS)
def mechanism(request):
    return MECHANISMS[request.param]()


def create_inputs(dtype=torch.float32):
    """Return queries, keys, values, and a mask with a full, a partial and an empty row."""
    tensors = [torch.randn(3, length, 8, dtype=dtype, requires_grad=True) for length in (3, 7, 7)]
    return *tensors, torch.arange(7) < torch.tensor([[7], [4], [0]])


def test_masking_equals_deletion(mechanism):
    query, keys, values, mask = create_inputs()
    context, weights = mechanism(query, keys, values, mask)
    unpadded = mechanism(query[1:2], keys[1:2, :4], values[1:2, :4])
    assert_close((context[1:2], weights[1:2, ..., :4]), unpadded)
    assert not weights[2].any() and not context[2].any() and not weights[1, ..., 4:].any()
    assert torch.autograd.grad(context.sum(), query)[0].isfinite().all()
    assert_close(mechanism(query[:, 0], keys, values, mask)[0], context[:, 0])
    assert_close(mechanism(query, keys, values, mask[:, None].expand(3, 3, 7))[0], context)


def test_gradients_of_inputs_and_weights(mechanism):
    *tensors, mask = create_inputs(torch.float64)
    parameters = dict(mechanism.double().named_parameters())

    def call_mechanism(query, keys, values, *weights):
        state = dict(zip(parameters, weights, strict=True))
        return torch.func.functional_call(mechanism, state, (query, keys, values, mask))

    inputs = *tensors, *parameters.values()
    assert torch.autograd.gradcheck(call_mechanism, inputs, fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_and_half_precision(mechanism, dtype):
    inputs = create_inputs()
    expected = mechanism(*inputs)[0]
    with torch.autocast("cpu", dtype):
        context = mechanism(*inputs)[0]
    context.sum().backward()
    assert (context - expected).abs().mean() < 0.03
    assert (
        mechanism.to(dtype)(*(tensor.to(dtype) for tensor in inputs[:3]), inputs[3])[1].dtype
        == dtype
    )


def test_compiles_as_one_graph(mechanism):
    torch.compiler.reset()
    inputs = create_inputs()
    results = [
        module(*inputs)
        for module in (torch.compile(mechanism, fullgraph=True, backend="aot_eager"), mechanism)
    ]
    assert_close(*results)
    assert_close(
        *(torch.autograd.grad(context.square().sum(), inputs[:3]) for context, _ in results),
        atol=1e-4,
        rtol=1e-4,
    )


def test_runs_on_the_meta_device(mechanism):
    context, _ = mechanism.to("meta")(*(tensor.to("meta") for tensor in create_inputs()))
    assert (context.device.type, context.shape) == ("meta", (3, 3, 8))


def test_dot_attention_matches_pytorch():
    query, keys, values, mask = (tensor[:2] for tensor in create_inputs())
    expected = functional.scaled_dot_product_attention(
        query, keys, values, mask[:, None], scale=0.3
    )
    assert_close(attention.DotAttention(0.3)(query, keys, values, mask)[0], expected)
    with pytest.raises(TypeError, match="boolean"):
        attention.DotAttention()(query, keys, values, mask.float())


def test_local_attention_follows_its_equation():
    query, keys, _, _ = create_inputs()
    local = attention.LocalAttention(8, 8, window=2)
    distance = torch.arange(7) - 7 * local.centre(query).sigmoid()
    scores = (query @ local.key(keys).mT).masked_fill(distance.abs() > 2, -torch.inf)
    assert_close(local(query, keys)[1], scores.softmax(-1) * (-(distance**2) / 2).exp())


def test_biases_follow_their_equation():
    query, keys = torch.randn(3, 8), torch.randn(5, 8)
    additive = attention.AdditiveAttention(8, 8)
    biased = attention.BiasedAttention(additive, 8)
    rows = [torch.zeros(7)]
    for step in range(3):
        features = [
            torch.cat(
                [
                    torch.tensor([step, item, 5.0]).log1p(),
                    rows[-1][item : item + 3],
                    sum(rows)[item : item + 3],
                ]
            )
            for item in range(5)
        ]
        hidden = (
            additive.query(query[step]) + additive.key(keys) + biased.shift(torch.stack(features))
        )
        rows.append(functional.pad((hidden.tanh() @ additive.v).softmax(0), (1, 1)))
    assert_close(biased(query[None], keys[None])[1][0], torch.stack(rows)[1:, 1:-1])


def test_recurrent_attention_without_its_context_is_additive():
    query, keys, values, mask = create_inputs()
    recurrent = attention.RecurrentAttention(8, 8)
    additive_output = recurrent.inner(functional.pad(query, (0, 8)), keys, values, mask)
    assert not torch.allclose(recurrent(query, keys, values, mask)[1], additive_output[1])
    recurrent.inner.query.weight.data[:, 8:] = 0
    assert_close(recurrent(query, keys, values, mask), additive_output)


def test_global_fertility_and_agreement():
    forward, reverse, keys = (
        torch.rand(2, 3, 5).softmax(-1),
        torch.rand(2, 5, 3).softmax(-1),
        torch.randn(2, 5, 8),
    )
    fertility = attention.GlobalFertility(8)
    mean, log_variance = fertility.moments(keys).unbind(-1)
    normal = torch.distributions.Normal(1 + mean, (log_variance.exp() + 0.1).sqrt())
    assert_close(fertility(forward, keys), -normal.log_prob(forward.sum(1)).sum(1))
    assert_close(attention.agreement(forward, reverse)[0], (forward[0] @ reverse[0]).trace())


@pytest.mark.parametrize("estimator", ["reinforce", "variational"])
def test_sampled_gradients_match_enumeration(estimator):
    inputs = scores, proposal_scores, likelihoods = [
        torch.randn(4, dtype=torch.float64, requires_grad=True) for _ in range(3)
    ]
    weights = scores.softmax(0)
    proposal = proposal_scores.softmax(0) if estimator == "variational" else weights
    bound = (proposal * (likelihoods + weights.log() - proposal.log())).sum()
    prior_rows, proposal_rows = weights.expand(200_000, 4), proposal.expand(200_000, 4)
    positions = hard.sample(proposal_rows)
    if estimator == "variational":
        losses = hard.variational_loss(
            prior_rows, proposal_rows, positions, likelihoods[positions], 0.3
        )
    else:
        losses = hard.reinforce_loss(prior_rows, positions, likelihoods[positions], 0.3)
    gradients = (
        torch.autograd.grad(loss, inputs, retain_graph=True, materialize_grads=True)
        for loss in (losses.mean(), -bound)
    )
    assert_close(*gradients, atol=0.006, rtol=0)


def test_the_exact_loss_is_the_bound_at_the_posterior():
    weights, likelihoods = torch.tensor([0.2, 0.8, 0.0]), torch.tensor([0.5, 0.1, 0.9]).log()
    assert hard.exact_loss(weights, likelihoods).item() == pytest.approx(
        -torch.tensor(0.18).log().item()
    )
    posterior, positions = torch.tensor([0.1, 0.08, 0]) / 0.18, torch.tensor([0, 1])
    rewards = likelihoods[positions]
    losses = hard.variational_loss(
        weights.expand(2, 3), posterior.expand(2, 3), positions, rewards, rewards
    )
    assert_close(losses @ posterior[:2], hard.exact_loss(weights, likelihoods))


def test_deferred_weight_gradients_match_pytorch():
    inputs = states, weight, bias = [
        torch.randn(shape, requires_grad=True) for shape in ((40, 128), (128, 128), (128,))
    ]

    def compute_gradients(layer):
        with defer_weight_gradients():
            hidden = layer(layer(states, weight, bias).sin() / 9, weight).sin() / 9
            outputs = layer(hidden, weight, bias)
        return torch.autograd.grad(outputs.mean(), inputs)

    assert_close(compute_gradients(apply_linear), compute_gradients(functional.linear))
