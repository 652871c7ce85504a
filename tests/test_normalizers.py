from functools import partial

import entmax as reference
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from heedful.attention import entmax, entmax15, softmax, sparsemax, sparsemax_loss

parametrize_alpha = pytest.mark.parametrize("alpha", [1, 1.2, 1.5, 2, 2.5])
REFERENCE_FUNCTIONS = {1: torch.softmax, 1.5: reference.entmax15, 2: reference.sparsemax}


def compute_with_gradient(function, scores, output_grad):
    scores = scores.clone().requires_grad_()
    weights = function(scores)
    return weights, *torch.autograd.grad(weights, scores, output_grad)


def test_values_match_the_papers_example():
    assert sparsemax(torch.tensor([1, 0.5, -1])).tolist() == [0.75, 0.25, 0]
    assert entmax15(torch.tensor([2.0, 0.0])).tolist() == [1, 0]


@parametrize_alpha
@given(
    st.integers(0, 999),
    st.sampled_from([1, 2, 7, 33, 700]),
    st.sampled_from([0, 0.01, 1, 30]),
    st.booleans(),
)
def test_agrees_with_the_entmax_package(alpha, seed, width, scale, has_ties):
    torch.manual_seed(seed)
    scores, output_grad = torch.randn(2, 5, width, dtype=torch.float64)
    scores = (scores.round() if has_ties else scores) * scale * 1.01
    reference_function = partial(
        REFERENCE_FUNCTIONS.get(alpha, partial(reference.entmax_bisect, alpha=alpha, n_iter=60)),
        dim=-1,
    )
    expected = compute_with_gradient(reference_function, scores, output_grad)
    assert_close(
        compute_with_gradient(partial(entmax, alpha=alpha), scores, output_grad),
        expected,
        atol=1e-6,
        rtol=1e-5,
    )
    shifted = scores.float() + 64
    assert_close(
        entmax(shifted, alpha), reference_function(shifted.double()).float(), atol=1e-3, rtol=0
    )


@parametrize_alpha
def test_gradcheck(alpha):
    torch.manual_seed(0)
    scores = torch.randn(3, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(partial(entmax, alpha=alpha), scores)
    assert torch.autograd.gradgradcheck(partial(entmax, alpha=alpha), scores)


@parametrize_alpha
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_masking_equals_deletion(alpha, dtype):
    torch.manual_seed(0)
    scores, output_grad = torch.randn(2, 3, 6).to(dtype)
    scores[:, 4:] = scores[0] = -torch.inf
    weights, gradient = compute_with_gradient(partial(entmax, alpha=alpha), scores, output_grad)
    expected = compute_with_gradient(
        partial(entmax, alpha=alpha), scores[1:, :4], output_grad[1:, :4]
    )
    assert_close((weights[1:, :4], gradient[1:, :4]), expected)
    assert not any(tensor[0].any() or tensor[:, 4:].any() for tensor in (weights, gradient))


@parametrize_alpha
@pytest.mark.parametrize("dim", [0, 1, -2, -3])
def test_dim_selects_the_axis(alpha, dim):
    scores = torch.randn(3, 4, 5, generator=torch.Generator().manual_seed(0))
    assert_close(
        entmax(scores, alpha, dim), entmax(scores.transpose(dim, -1), alpha).transpose(dim, -1)
    )
    assert entmax(scores[:0], alpha, dim).shape == (0, 4, 5)


def test_alpha_near_one_approaches_softmax_and_nan_propagates():
    scores = torch.randn(4, 50, generator=torch.Generator().manual_seed(0))
    assert_close(entmax(scores, 1.00001), softmax(scores), atol=1e-4, rtol=0)
    scores[0, 3] = torch.nan
    assert sparsemax(scores).isnan().any(1).tolist() == [True, False, False, False]


def test_multithreaded_kernel_matches_the_reference():
    scores = torch.randn(301, 8000, generator=torch.Generator().manual_seed(0))
    assert_close(entmax15(scores), reference.entmax15(scores, k=128))


def test_sparsemax_loss():
    torch.manual_seed(0)
    scores, labels = torch.randn(6, 5), torch.tensor([0, 4, -100, 2, 2, 1])
    is_labeled = labels >= 0
    expected = compute_with_gradient(
        lambda logits: reference.sparsemax_loss(logits[is_labeled], labels[is_labeled]).mean(),
        scores,
        None,
    )
    assert_close(
        compute_with_gradient(lambda logits: sparsemax_loss(logits, labels), scores, None), expected
    )
    scores[:, 3] = scores[2] = -torch.inf
    target = torch.tensor([[0.5, 0.5, 0, 0, 0]]).repeat(6, 1) * is_labeled[:, None]
    loss, gradient = compute_with_gradient(
        lambda logits: sparsemax_loss(logits, target, reduction="sum"), scores, None
    )
    assert loss.isfinite()
    assert_close(gradient, sparsemax(scores) - target)
