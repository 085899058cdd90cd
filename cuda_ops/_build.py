"""Build a toolchain's sources with ninja, and cache the result by content hash."""

import hashlib
import os
import platform
import shlex
import shutil
import signal
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from filelock import FileLock
from platformdirs.unix import Unix

from cuda_ops._toolchains import SOURCES, KernelError, Toolchain

MAX_BUILD_SECONDS = 300


def cache_folder() -> Path:
    """Return the cache folder. Like the hub's and torch's, it follows XDG on every system."""
    return Path(os.environ.get("GEN_TESTING_CACHE") or Unix("gen-testing").user_cache_dir)


def kernels_folder() -> Path:
    return Path(os.environ.get("GEN_TESTING_KERNEL_CACHE") or cache_folder() / "kernels").absolute()


def build(toolchain: Toolchain, folder: Path) -> Path:
    """Return the shared library, building it atomically in a temporary folder if necessary."""
    file = folder / f"{_hash_toolchain(toolchain)}.so"
    if _is_intact(file):
        return file
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock"), timeout=MAX_BUILD_SECONDS):
        if not _is_intact(file):
            for killed in folder.glob(f"{file.stem}-*"):
                shutil.rmtree(killed, ignore_errors=True)
            with tempfile.TemporaryDirectory(prefix=f"{file.stem}-", dir=folder) as work:
                linked = _run_ninja(toolchain, Path(work), file.with_suffix(".log"))
                content = linked.read_bytes()
                file.with_suffix(".sha256").write_bytes(hashlib.sha256(content).digest())
                linked.replace(file)
    return file


def _hash_toolchain(toolchain: Toolchain) -> str:
    """Hash the sources, the compiler and its flags. The torch version plays no part."""
    compiler = Path(toolchain.compiler[0]).resolve()
    tools = compiler, compiler.stat().st_size, toolchain.compiler[1:], toolchain.flags
    digest = hashlib.sha256(repr((tools, platform.machine(), platform.libc_ver())).encode())
    for file in (*toolchain.sources, *sorted(SOURCES.rglob("*.*h"))):
        digest.update(file.name.encode() + file.read_bytes())
    return digest.hexdigest()[:20]


def _is_intact(file: Path) -> bool:
    """Verify the file's checksum, since loading a truncated library would crash the process."""
    try:
        expected = file.with_suffix(".sha256").read_bytes()
        return hashlib.sha256(file.read_bytes()).digest() == expected
    except OSError:
        return False


def _run_ninja(toolchain: Toolchain, work: Path, log: Path) -> Path:
    ninja = shutil.which("ninja", path=sysconfig.get_path("scripts")) or shutil.which("ninja")
    if ninja is None:
        raise KernelError("there is no ninja; run `pip install ninja`")
    (work / "build.ninja").write_text(_format_ninja_file(toolchain), encoding="utf-8")
    with log.open("wb") as output:
        process = subprocess.Popen(
            [ninja], cwd=work, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
            start_new_session=True,
        )  # fmt: skip
    try:
        code = process.wait(MAX_BUILD_SECONDS)
    except subprocess.TimeoutExpired:
        raise KernelError(f"the build took over {MAX_BUILD_SECONDS} s; see {log}") from None
    finally:
        if process.poll() is None:
            process.send_signal(signal.SIGINT)  # on which ninja stops its compilers
            process.wait()
    if code:
        raise KernelError(f"the build failed; see {log}")
    log.unlink()
    return work / "kernels.so"


def _format_ninja_file(toolchain: Toolchain) -> str:
    def step(output: str, needs: list[str], *arguments: str) -> str:
        command = shlex.join([*toolchain.compiler, *arguments, "-o", output]).replace("$", "$$")
        return f"build {output}: run {' '.join(needs)}\n  line = {command}\n"

    objects = {f"{number}.o": source for number, source in enumerate(toolchain.sources)}
    steps = [step(name, [], *toolchain.flags, "-c", str(file)) for name, file in objects.items()]
    link = step("kernels.so", list(objects), *objects, *toolchain.link_flags)
    return "".join(["rule run\n  command = $line\n", *steps, link])
