"""Every build of the two operators against their references. `-k gpu` picks those on a GPU."""

import ctypes
import json
import math
import subprocess
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cuda_ops import _bias_act, _dispatch, _toolchains, _upfirdn2d, bias_act, upfirdn2d
from cuda_ops._build import build
from cuda_ops._library import DTYPES
from cuda_ops._toolchains import SOURCES, KernelError
from cuda_ops._upfirdn2d import _Axis
from tests.conftest import needs_gpu, unavailable
from tests.support import emulated

LAYOUTS = st.sampled_from(["contiguous", "channels-last", "gaps"])


@pytest.fixture(
    scope="module",
    params=["cpu", "cpu-sanitised", "emulated", pytest.param("gpu", marks=needs_gpu)],
)
def library(request, compiler):
    if name := {"cpu-sanitised": "sanitised_cpu", "emulated": "emulated_cuda"}.get(request.param):
        return request.getfixturevalue(name)
    return _dispatch._load(torch.device("cuda:0" if request.param == "gpu" else "cpu"))


@pytest.fixture(scope="module")
def emulated_cuda(compiler, tmp_path_factory):
    with emulated.sanitised("CUDA", tmp_path_factory.mktemp("emulated")) as library:
        yield library


@pytest.fixture
def everywhere(library, monkeypatch):
    """The public functions take `library`'s kernels, however small the tensor."""
    monkeypatch.setitem(_dispatch._libraries, library.device, library)
    monkeypatch.setattr(
        _bias_act, "_kernel_is_faster", lambda x, act, passes: act in acts_of(library)
    )
    return library.device


def acts_of(library):
    return _bias_act._NAMES if library.is_cuda else _bias_act._PIECEWISE_LINEAR


def dtypes_of(library):
    return st.sampled_from(DTYPES if library.is_cuda else (torch.float32, torch.bfloat16))


def laid_out(x, layout):
    if layout == "gaps":
        return x.repeat_interleave(2, dim=-1)[..., ::2]
    return x.contiguous(memory_format=torch.channels_last) if layout == "channels-last" else x


def assert_rounded(found, exact):
    rtol = max(torch.finfo(found.dtype).eps, 1e-5)
    torch.testing.assert_close(found.cpu().double(), exact, rtol=rtol, atol=3e-5)


def test_reference_cases_match_in_value_and_gradient(shared, everywhere):
    arrays = np.load(shared / "reference/ops.npz")
    for case in json.loads((shared / "reference/ops.json").read_text()):
        op, number = case.pop("op"), case.pop("id")
        x, second, y, dy, dx = (
            torch.from_numpy(arrays[f"{op}_{number}_{name}"]).to(everywhere)
            for name in ("x", "f" if op == "upfirdn2d" else "b", "y", "dy", "dx")
        )
        function = {"upfirdn2d": upfirdn2d, "bias_act": bias_act}[op]
        found = function(x.requires_grad_(), second, **case)
        torch.testing.assert_close(found, y, atol=1e-4, rtol=0)
        torch.testing.assert_close(torch.autograd.grad(found, x, dy)[0], dx, atol=1e-4, rtol=0)


sides = st.integers(-3, 6)
any_axis = st.builds(_Axis, st.integers(1, 3), st.integers(1, 3), sides, sides)


@settings(max_examples=120)
@given(data=st.data())
def test_upfirdn2d_on_random_shapes(library, data):
    draw, rng = data.draw, torch.Generator().manual_seed(0)
    if draw(st.booleans()):  # the fast paths
        rates, taps = draw(st.sampled_from([(1, 1), (2, 1), (1, 2)])), (4, 4)
        axes = [_Axis(*rates, draw(sides), draw(sides)) for _ in "xy"]
    else:
        axes, taps = [draw(any_axis), draw(any_axis)], draw(st.tuples(*[st.integers(1, 7)] * 2))
    channels = draw(st.sampled_from([1, 3, 16, 35, 48]))
    size = draw(st.tuples(*[st.integers(1, 40 if channels < 4 else 11)] * 2))
    assume(axes[0].output_size(size[1], taps[1]) > 0 and axes[1].output_size(size[0], taps[0]) > 0)
    f = torch.randn(taps, generator=rng) / 3
    f = f[:, :1] * f[:1] if draw(st.booleans()) else f
    x = torch.randn(draw(st.integers(1, 2)), channels, *size, generator=rng)
    x, convolves = x.to(draw(dtypes_of(library))), draw(st.booleans())
    inputs = laid_out(x.to(library.device), draw(LAYOUTS))
    found = _upfirdn2d.run_kernel(library, inputs, f, *axes, convolves, 1.5)
    assert_rounded(found, _upfirdn2d._apply_in_torch(x.double(), f.double(), *axes, convolves, 1.5))


@given(data=st.data())
def test_bias_act_and_its_derivatives_on_random_shapes(library, data):
    draw, rng = data.draw, torch.Generator().manual_seed(0)
    shape = draw(st.sampled_from([(7, 5), (3, 1, 9), (2, 3, 1, 1), (3, 7, 5, 3), (2, 5, 47, 43)]))
    dtype, layout = draw(dtypes_of(library)), draw(LAYOUTS) if len(shape) == 4 else "gaps"
    x, scale = ((2 * torch.randn(shape, generator=rng)).to(dtype) for _ in "xs")
    b = torch.randn(shape[1], generator=rng) if draw(st.booleans()) else None
    act_args = (
        draw(st.sampled_from(acts_of(library))),
        0.3,
        1.7,
        draw(st.sampled_from([1.1, math.inf])),
    )
    exact = x.double().requires_grad_()
    derivative = _bias_act.reference(exact, b, *act_args)
    for order in range(3 if library.is_cuda else 2):
        inputs = (
            laid_out(x.to(library.device), layout),
            b,
            scale.to(library.device) if order else None,
        )
        found = _bias_act.run_kernel(library, *inputs, order, *act_args)
        assert_rounded(found, derivative.detach() * (scale.double() if order else 1))
        if order < 2:
            total = derivative.sum() + 0 * exact.square().sum()
            (derivative,) = torch.autograd.grad(total, exact, create_graph=True)


def test_tensors_need_no_alignment(library):
    x = torch.randn(1 + 2 * 9 * 9 * 32, device=library.device)[1:]
    x, f, axis = x.view(2, 9, 9, 32).permute(0, 3, 1, 2), torch.ones(4, 4), _Axis(1, 1, 1, 1)
    expected = _upfirdn2d.reference(x.cpu().double(), f.double(), axis, axis)
    assert_rounded(_upfirdn2d.run_kernel(library, x, f, axis, axis, True, 1), expected)


def test_nan_and_infinity_come_out_as_in_torch(library):
    x = torch.tensor([[math.nan, math.inf, -math.inf, 0, 1e30, -1e30]])
    for act in acts_of(library):
        for act_args in ((act, 0.2, 2, math.inf), (act, 0.2, 2, 5)):
            found = _bias_act.run_kernel(library, x.to(library.device), None, None, 0, *act_args)
            torch.testing.assert_close(
                found.cpu(), _bias_act.reference(x, None, *act_args), equal_nan=True
            )


def test_autograd_gives_three_derivatives(library, everywhere, monkeypatch):
    def derivatives(act):
        torch.manual_seed(0)
        x, b, f = (
            torch.randn(s).to(everywhere).requires_grad_() for s in ((2, 3, 5, 4), 3, (4, 4))
        )
        found = [bias_act(upfirdn2d(x, f / 4, up=2, padding=1), b, act, clamp=1.2)]
        for _ in range(3):
            loss = found[-1].sin().sum()
            found += reversed(torch.autograd.grad(loss, (x, b), create_graph=True))
        return found

    for act in acts_of(library):
        with monkeypatch.context() as patch:
            patch.setattr(_dispatch, "is_eager", lambda *_: False)
            expected = derivatives(act)
        for found, exact in zip(derivatives(act), expected, strict=True):
            torch.testing.assert_close(found, exact, rtol=0, atol=2e-4 * exact.abs().max().item())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu, id="gpu")])
@pytest.mark.parametrize("layout", ["contiguous", "channels-last", "gaps"])
def test_the_operators_pass_opcheck(compiler, device, layout):
    def leaf(*shape):
        return laid_out(torch.randn(shape, device=device), layout).requires_grad_()

    b, ops = torch.randn(3, device=device, requires_grad=True), torch.ops.cuda_ops
    f, act_args = torch.randn(4, 3, device=device), ("lrelu", 0.2, 1.5, 2.0)
    torch.library.opcheck(ops.upfirdn2d, (leaf(2, 3, 5, 6), f, [2, 1, 1, 2], [1, 2, 3, 0], True, 4))
    torch.library.opcheck(ops.bias_act, (leaf(2, 3, 5, 6), b, None, 0, *act_args))
    torch.library.opcheck(ops.bias_act, (leaf(2, 3, 5, 6), b, leaf(2, 3, 5, 6), 1, *act_args))


def test_torchs_transforms_still_see_through_bias_act(compiler):
    x, b = torch.randn(2, 4, 8, 64, 64), torch.randn(8)

    def function(images):
        return bias_act(images, b, "lrelu")

    assert "cuda_ops" in function(x[0].clone().requires_grad_()).grad_fn.name()
    torch.testing.assert_close(torch.vmap(function)(x)[1], function(x[1]))
    grad = torch.func.grad(lambda images: function(images).sum())(x[0])
    torch.testing.assert_close(torch.func.jvp(function, (x[0],), (torch.ones_like(x[0]),))[1], grad)
    torch.testing.assert_close(
        torch.compile(function, backend="eager", fullgraph=True)(x[0]), function(x[0])
    )


def test_the_self_check_passes_on_the_emulated_grid(emulated_cuda):
    assert _dispatch.run_self_checks(emulated_cuda) is emulated_cuda


@pytest.mark.parametrize(
    ("file", "right", "wrong", "outcome"),
    [
        ("upfirdn2d.cu", "__syncthreads();", "", "upfirdn2d in torch.float32 does not match"),
        ("upfirdn2d.cu", "FLOATS = TAPS * TAPS +", "FLOATS =", "AddressSanitizer"),
        ("bias_act.cu", "-2 * t *", "2 * t *", "bias_act in torch.float32 does not match"),
    ],
)
def test_planted_faults_are_caught(compiler, tmp_path, file, right, wrong, outcome):
    source = (SOURCES / "cuda" / file).read_text()
    assert source.count(right) == 1
    (tmp_path / file).write_text(source.replace(right, wrong))
    check = _upfirdn2d._self_check if file == "upfirdn2d.cu" else _bias_act._self_check
    with (
        emulated.sanitised("CUDA", tmp_path, [tmp_path / file]) as library,
        pytest.raises((KernelError, AssertionError), match=outcome),
    ):
        check(library)


def test_cuda_kernels_refuse_what_their_indices_cannot_reach(emulated_cuda):
    axis = 2**15, 2**15, 1, 1, 1, 0
    for name, arguments in (
        ("bias_act", _bias_act._Arguments(0, 2**31, 1, 1)),
        ("upfirdn2d", _upfirdn2d._Arguments(0, 2, 1, *axis, *axis)),
        ("upfirdn2d", _upfirdn2d._Arguments(0, 1, 1, *(9, 9, 1, 2**30, 2**30, 0) * 2)),
    ):
        with pytest.raises(KernelError, match=r"2\^31"):
            emulated_cuda.call(name, arguments, None, None, None, None)


def test_nvcc_compiles_for_every_architecture_since_turing(tmp_path):
    try:
        nvcc = _toolchains.find_nvcc()
    except KernelError as error:
        unavailable(str(error))
    known = subprocess.check_output([nvcc, "--list-gpu-code"], text=True).replace("sm_", "").split()
    architectures = dict.fromkeys(
        ["75", "80", "86", "89", "90", max(filter(str.isdigit, known), key=int)]
    )
    toolchain = _toolchains.for_cuda(list(architectures))
    strict = toolchain._replace(flags=(*toolchain.flags, "--Werror=all-warnings"))
    built = ctypes.CDLL(str(build(strict, tmp_path)))
    assert built.bias_act and built.upfirdn2d


@needs_gpu
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_gpu_runs_them_on_the_current_stream_of_each_device(own_stream):
    for device in map("cuda:{}".format, range(torch.cuda.device_count())):
        with torch.cuda.stream(torch.cuda.Stream(device)) if own_stream else nullcontext():
            x = torch.zeros(4, 32, 64, 64, device=device)
            with torch.cuda.device(device):
                torch.cuda._sleep(10**8)  # a kernel on another stream would still read zeros
            y = upfirdn2d(bias_act(x.add_(1), x[0, :, 0, 0], "relu", gain=3), x[0, 0, :4, :4])
            assert y.eq(96).all()
        assert _dispatch.describe(torch.device(device)).startswith("compiled")


@needs_gpu
def test_a_gpu_takes_tensors_past_2_to_the_31():
    if torch.cuda.mem_get_info()[0] < 20 * 2**30:
        pytest.skip("it takes 20 GiB")
    x = torch.ones(2**11 + 1, 1, 2**10, 2**10, device="cuda", dtype=torch.float16)
    assert bias_act(x, x[0, :, 0, 0], "relu", gain=2)[-1].eq(4).all()
