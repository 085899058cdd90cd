import json

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.signal import convolve2d

from cuda_ops import bias_act, upfirdn2d

ACTIVATIONS = ["linear", "relu", "lrelu", "tanh", "sigmoid", "elu", "selu", "softplus", "swish"]
factors = st.tuples(st.integers(1, 3), st.integers(1, 3))
paddings = st.tuples(*[st.integers(-2, 5)] * 4)
sizes = st.tuples(st.integers(1, 5), st.integers(1, 5))


def test_reference_cases_match_in_value_and_gradient(shared, monkeypatch):
    monkeypatch.setenv("GEN_TESTING_KERNELS", "pytorch")
    arrays = np.load(shared / "reference/ops.npz")
    cases = json.loads((shared / "reference/ops.json").read_text())
    assert len(cases) == 18
    for case in cases:
        op, number = case.pop("op"), case.pop("id")
        x, second, y, dy, dx = (
            torch.from_numpy(arrays[f"{op}_{number}_{name}"])
            for name in ("x", "f" if op == "upfirdn2d" else "b", "y", "dy", "dx")
        )
        found = {"upfirdn2d": upfirdn2d, "bias_act": bias_act}[op](
            x.requires_grad_(), second, **case
        )
        torch.testing.assert_close(found, y, atol=1e-4, rtol=0)
        torch.testing.assert_close(torch.autograd.grad(found, x, dy)[0], dx, atol=1e-4, rtol=0)


def by_definition(plane, f, up, down, padding):
    spread = np.zeros((plane.shape[0] * up[1], plane.shape[1] * up[0]))
    spread[:: up[1], :: up[0]] = plane
    left, right, top, bottom = padding
    wide = np.pad(spread, 9)
    padded = wide[9 - top : len(wide) - 9 + bottom, 9 - left : wide.shape[1] - 9 + right]
    assume(padded.shape[0] >= f.shape[0] and padded.shape[1] >= f.shape[1])
    return convolve2d(padded, f, mode="valid")[:: down[1], :: down[0]]


@given(sizes, sizes, factors, factors, paddings, st.booleans(), st.booleans())
def test_upfirdn2d_follows_its_definition(size, taps, up, down, padding, flip, separable):
    random = np.random.RandomState(0)
    x, f = random.randn(2, 3, *size), random.randn(*taps[:1] if separable else taps)
    full = np.outer(f, f) if separable else f
    expected = 1.5 * by_definition(x[1, 2], full[::-1, ::-1] if flip else full, up, down, padding)

    x = torch.from_numpy(x).requires_grad_()

    def run(images):
        return upfirdn2d(images, torch.from_numpy(f), up, down, padding, flip, gain=1.5)

    np.testing.assert_allclose(run(x)[1, 2].detach(), expected, atol=1e-10)
    assert torch.autograd.gradcheck(run, x, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda images: run(images) ** 2, x, fast_mode=True)


def test_upfirdn2d_ignores_memory_layout():
    x, f = torch.randn(2, 4, 9, 14)[..., ::2], torch.rand(4, 4)
    expected = upfirdn2d(x.contiguous(), f, up=2, padding=1)
    for layout in (x, x.contiguous(memory_format=torch.channels_last)):
        torch.testing.assert_close(upfirdn2d(layout, f, up=2, padding=1), expected)


@pytest.mark.parametrize("act", ACTIVATIONS)
def test_bias_act_has_two_derivatives(act):
    stream = torch.Generator().manual_seed(1)
    x, b = (torch.randn(s, generator=stream).double().requires_grad_() for s in ((2, 3, 4), (3,)))

    def run(x, b):
        return bias_act(x, b, act, clamp=1.2) ** 2

    assert torch.autograd.gradcheck(run, (x, b))
    assert torch.autograd.gradgradcheck(run, (x, b))


def test_bias_act_defaults():
    x, b = torch.tensor([[-1.0, 3.0]]), torch.tensor([-1.0, 1.0])
    torch.testing.assert_close(bias_act(x, b, "lrelu"), torch.tensor([[-0.4, 4.0]]) * 2**0.5)
    torch.testing.assert_close(bias_act(x, b, gain=2, clamp=5), torch.tensor([[-4.0, 5.0]]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: bias_act(x, act="gelu"), "unknown activation"),
        (lambda x: bias_act(x, torch.ones(5)), "one value per channel"),
        (lambda x: bias_act(x, clamp=-1), "clamp"),
        (lambda x: upfirdn2d(x[0], None), "N×C×H×W"),
        (lambda x: upfirdn2d(x, None, up=0), "positive"),
        (lambda x: upfirdn2d(x, None, padding=[1, 2, 3]), "padding"),
        (lambda x: upfirdn2d(x, torch.ones(9)), "smaller than the filter"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(torch.ones(1, 2, 4, 4))
