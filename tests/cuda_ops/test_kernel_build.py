"""Building, caching and falling back. One small source stands in for the kernels."""

import ctypes
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from cuda_ops import _build, _dispatch, _toolchains, upfirdn2d
from cuda_ops._build import build
from cuda_ops._toolchains import KernelError
from cuda_ops.threads import openmp_entry, parallel_map
from gen_testing.utils.cache import cache_folder

CPU = torch.device("cpu")


@pytest.fixture
def toolchain(compiler, tmp_path):
    """Its compiler notes each call, and waits while a file `hold` exists."""
    folder = tmp_path / "a $folder: with 'signs'"
    folder.mkdir()
    (source := folder / "answer.cpp").write_text('extern "C" int answer() { return 42; }')
    (wrapper := folder / "cc").write_text(
        f"#!/bin/sh\necho >> {tmp_path}/calls\nwhile [ -e {tmp_path}/hold ]; do sleep 0.05; done\n"
        f'exec {compiler} "$@"\n'
    )
    wrapper.chmod(0o755)
    return _toolchains.Toolchain("portable", (str(wrapper),), ("-fPIC",), (source,))


@pytest.fixture
def no_cached_kernels(monkeypatch):
    monkeypatch.setattr(_dispatch, "_libraries", {})
    monkeypatch.delenv("GEN_TESTING_KERNEL_CACHE")
    monkeypatch.delenv("GEN_TESTING_KERNELS", raising=False)


def calls(tmp_path):
    return len((tmp_path / "calls").read_text()) if (tmp_path / "calls").exists() else 0


def builder(toolchain, folder):
    code = (
        "from pathlib import PosixPath; from cuda_ops._build import build, Toolchain;"
        f"print(build({toolchain!r}, {folder!r}))"
    )
    return subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)


def test_a_build_is_kept_until_its_content_changes(toolchain, tmp_path):
    first = build(toolchain, tmp_path / "kept")
    os.utime(toolchain.sources[0], (0, 0))
    assert build(toolchain, tmp_path / "kept") == first
    assert calls(tmp_path) == 2  # compiling and linking
    toolchain.sources[0].write_text('extern "C" int answer() { return 43; }')
    assert ctypes.CDLL(build(toolchain, tmp_path / "kept")).answer() == 43
    assert build(toolchain._replace(flags=("-fPIC", "-O1")), tmp_path / "kept") != first


def test_a_truncated_library_is_built_again(toolchain, tmp_path):
    file = build(toolchain, tmp_path / "kept")
    file.write_bytes(file.read_bytes()[:2000])
    assert ctypes.CDLL(build(toolchain, tmp_path / "kept")).answer() == 42


def test_a_killed_build_leaves_nothing_in_the_way_and_rivals_share_the_next(toolchain, tmp_path):
    (tmp_path / "hold").touch()
    with builder(toolchain, tmp_path / "kept") as killed:
        while not calls(tmp_path):
            assert killed.poll() is None
            time.sleep(0.05)
        killed.kill()
    with ThreadPoolExecutor() as pool:
        builds = [pool.submit(build, toolchain, tmp_path / "kept") for _ in range(3)]
        while calls(tmp_path) < 2:
            time.sleep(0.05)
        (tmp_path / "hold").unlink()
        (file,) = {future.result() for future in builds}
    assert ctypes.CDLL(file).answer() == 42
    assert calls(tmp_path) == 3
    assert not [path for path in file.parent.iterdir() if path.is_dir()]


def test_a_build_that_hangs_is_given_up(toolchain, tmp_path, monkeypatch):
    (tmp_path / "hold").touch()
    monkeypatch.setattr(_build, "MAX_BUILD_SECONDS", 0.3)
    with pytest.raises(KernelError, match="took over"):
        build(toolchain, tmp_path / "kept")


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("CXX", "false", "the build failed; see"),
        ("CXX", "no-such-compiler", "CXX names no-such-compiler"),
        ("PATH", "", "no C++ compiler"),
    ],
)
def test_without_kernels_one_line_says_why(
    no_cached_kernels, monkeypatch, capsys, variable, value, cause
):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv(variable, value)
    for _ in range(2):
        assert upfirdn2d(torch.ones(1, 1, 3, 3), torch.ones(3, 3)).item() == 9
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert cause in _dispatch.describe(CPU)


def test_a_gpu_that_fails_its_check_falls_back(no_cached_kernels, toolchain, monkeypatch, capsys):
    def check(library):
        _dispatch.require_close("bias_act", torch.ones(1), torch.zeros(1))

    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 6))
    monkeypatch.setattr(_toolchains, "for_cuda", lambda _: toolchain._replace(target="CUDA sm_86"))
    monkeypatch.setattr(_dispatch, "SELF_CHECKS", [check])
    assert _dispatch.library_for(torch.device("cuda", 0)) is None
    assert "does not match its reference on this GPU" in capsys.readouterr().err


def test_a_cache_that_cannot_be_written_is_no_obstacle(no_cached_kernels, toolchain, monkeypatch):
    assert _build.kernels_folder() == cache_folder() / "kernels"
    cache_folder().write_text("a file")
    monkeypatch.setattr(_toolchains, "for_cpu", lambda _: toolchain)
    assert _dispatch.library_for(CPU)._library.answer() == 42


def test_doctor_shows_the_path_and_the_setting_forces_it(
    compiler, cli, refused, config, monkeypatch
):
    def shown():
        return json.loads(cli("doctor", "--config", config, "--device=cpu", "--json").stdout)[
            "kernels"
        ]

    monkeypatch.setenv("GEN_TESTING_KERNELS", "compiled")
    assert shown().startswith("compiled (")
    monkeypatch.setenv("GEN_TESTING_KERNELS", " PyTorch ")
    assert shown() == "PyTorch (GEN_TESTING_KERNELS says so)"
    monkeypatch.setenv("GEN_TESTING_KERNELS", "fast")
    assert "auto, compiled or pytorch" in refused("doctor", "--config", config)
    monkeypatch.setenv("GEN_TESTING_KERNELS", "compiled")
    monkeypatch.setenv("CXX", "false")
    monkeypatch.delenv("GEN_TESTING_KERNEL_CACHE")
    monkeypatch.setattr(_dispatch, "_libraries", {})
    assert "the build failed" in refused("generate", "--config", config, "--device=cpu")


def test_work_on_torchs_threads_keeps_its_order_and_its_errors():
    assert openmp_entry() or sys.platform != "linux"
    assert parallel_map(lambda n: time.sleep(0.001) or n * n, range(20)) == [
        n * n for n in range(20)
    ]
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda n: 1 / (n - 7), range(20))


def test_ctrl_c_on_entry_to_the_callback_is_raised_and_not_printed(capfd):
    def interrupt(frame, event, argument):
        if frame.f_code.co_name == "work":
            raise KeyboardInterrupt

    if not openmp_entry():
        pytest.skip("torch has no OpenMP")
    before = sys.gettrace()
    sys.settrace(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            parallel_map(abs, range(4))
    finally:
        sys.settrace(before)
    assert capfd.readouterr().err == ""
