import gc
import os
import pickle
import shutil
from functools import partial
from pathlib import Path

import huggingface_hub.constants
import pytest
import torch
from click.testing import CliRunner
from filelock import FileLock
from hypothesis import settings
from playwright.sync_api import sync_playwright

import gen_testing
from cuda_ops import _toolchains
from cuda_ops._build import kernels_folder
from gen_testing.cli import main
from gen_testing.data.reader import open_data
from gen_testing.utils import progress
from gen_testing.workloads.generated import examples, stress
from tests.support import emulated, field, field_votes, planted

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
REAL_HUB_CACHE = huggingface_hub.constants.HF_HUB_CACHE
os.environ["GEN_TESTING_KERNEL_CACHE"] = str(kernels_folder())  # one build for all tests

progress.MIN_PAUSE_SECONDS = 3600  # or stderr would depend on the machine's speed
stress._IMAGES = 400  # by default; a test that needs more asks for them

# Of Chromium. The first three cost each new page a second. This list replaces Playwright's own, so
# the others repeat those of its entries that affect a page or would call out.
UNUSED_FEATURES = (
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "SpareRendererForSitePerProcess"),
    *("AimEnabled", "AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose"),
    *("HttpsFirstBalancedModeAutoEnable", "HttpsUpgrades", "LensOverlay", "MediaRouter"),
    *("NetworkTimeServiceQuerying", "OptimizationHints", "PaintHolding", "PreconnectToSearch"),
    *("ThirdPartyStoragePartitioning", "Translate"),
)

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


def pytest_collection_finish():
    gc.freeze()  # what the imports made lasts, so looking for garbage in it only takes time


def unavailable(reason):
    """What a user may lack, CI must have."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "reference").is_dir():
        unavailable("the reference material in ../shared is absent")
    return folder


@pytest.fixture(scope="session")
def fashion_mnist():
    folder = Path("/usr/share/datasets/fashion-mnist")
    return folder if folder.is_dir() else unavailable("Debian's dataset-fashion-mnist is absent")


@pytest.fixture(scope="session")
def cifar_test(shared, build_once):
    """2,000 test images."""

    def build(folder):
        with open_data(shared / "data/cifar10-jpeg.tar.gz") as source:
            (folder / "test").write_bytes(pickle.dumps(source.read("test", 32, 3, per_class=200)))

    return pickle.loads((build_once("cifar", build) / "test").read_bytes())


@pytest.fixture(scope="session")
def chromium():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
    return found or unavailable("Chromium is not on PATH")


@pytest.fixture(scope="module")
def launched(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium,
            args=[f"--disable-features={','.join(UNUSED_FEATURES)}"],
            ignore_default_args=["--disable-back-forward-cache"],
        )


@pytest.fixture
def browser(launched):
    yield launched
    for context in launched.contexts:  # an open page would keep asking its server
        context.close()


@pytest.fixture(scope="session")
def compiler():
    try:
        return _toolchains.for_cpu("portable").compiler[0]
    except _toolchains.KernelError as error:
        return unavailable(str(error))


@pytest.fixture(scope="session")
def sanitised_cpu(compiler, tmp_path_factory):
    with emulated.sanitised(
        _toolchains.instruction_set(), tmp_path_factory.mktemp("asan")
    ) as found:
        yield found


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """For the fixtures that several tests share, which are made before `isolated`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GEN_TESTING_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """Returns a function that has `build` fill a folder, once for all of xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "built-once"
    root.mkdir(exist_ok=True)

    def build_once(name, build):
        folder = root / name
        mark = root / f"{name}.done"
        with FileLock(root / f"{name}.lock"):
            if not mark.exists():
                shutil.rmtree(folder, ignore_errors=True)  # what a failed build left
                folder.mkdir()
                build(folder)
                mark.touch()
        return folder

    return build_once


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own working folder and empty model caches, and downloads nothing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GEN_TESTING_OFFLINE", "1")
    monkeypatch.delenv("GEN_TESTING_ALEXNET", raising=False)
    monkeypatch.setenv("GEN_TESTING_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "keras-home"))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch-home"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture
def forked_workers(monkeypatch):
    """Saves each worker its imports, in tests that are not about how one starts or ends."""
    from tests.support import forks  # needs Linux or macOS

    monkeypatch.setattr("gen_testing.search.engines.local.Child", forks.Child)
    monkeypatch.setattr("gen_testing.analysis.crosschecking.workers.Child", forks.Child)


@pytest.fixture
def brief_preflight(monkeypatch):
    """Fewer typical images, for tests with a large referee that are not about checking it."""
    monkeypatch.setattr(examples, "list_roles", lambda *_: ["example"])


@pytest.fixture
def talkative(monkeypatch):
    """Progress is printed every few hundredths of a second."""
    monkeypatch.setattr(progress, "MIN_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(progress, "_PAUSE_SHARE", 0)


@pytest.fixture
def hub(monkeypatch):
    """Uses the real Hugging Face cache, and returns a function that downloads a file into it."""
    monkeypatch.setenv("HF_HUB_CACHE", REAL_HUB_CACHE)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", REAL_HUB_CACHE)

    def download(repository, file):
        try:
            huggingface_hub.hf_hub_download(repository, file)
        except (huggingface_hub.errors.LocalEntryNotFoundError, OSError):
            pytest.skip("Hugging Face is out of reach")

    return download


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    """A config file for the planted generator and classifier, which lie beside it."""
    return planted.write_models(tmp_path_factory.mktemp("planted"))


@pytest.fixture(scope="session")
def refereed(config):
    """The same with a planted referee."""
    return planted.write_referee(config)


@pytest.fixture(scope="session")
def diffusion_config(build_once):
    """A config file for the tiny diffusion model, whose folder `discs` lies beside it."""
    from tests.support import discs  # imports diffusers

    def build(folder):
        discs.write_config(discs.write_pipeline(folder / "discs"))

    return build_once("discs", build) / "discs.toml"


@pytest.fixture(scope="session")
def _digits_run(build_once):
    return build_once(
        "digits", partial(gen_testing.generate, probes="guided", seeds="0-2", quiet=True)
    )


@pytest.fixture
def digits_run(_digits_run, tmp_path):
    """Some guided finds against the bundled MNIST classifier."""
    return shutil.copytree(_digits_run, tmp_path / "digits")


@pytest.fixture(scope="session")
def text_referee(build_once):
    """The value of --referee for a tiny image-text model, which knows `tests.support.field`."""
    return f"text:{build_once('clip', field.write_text_model)}"


@pytest.fixture(scope="session")
def _field_run(build_once, text_referee):
    def build(folder):
        gen_testing.scan(
            "tests.support.field:by_ground",
            field.write_labelled(folder / "photos"),
            field=field.write_field(folder / "field"),
            out=folder / "run",
            referee=text_referee,
            conditions="dim,warm",
            preprocess="0-1",
            size=field.SIZE,
            fit="stretch",
            quiet=True,
        )

    return build_once("field", build) / "run"


@pytest.fixture
def field_run(_field_run, tmp_path):
    """A scan of 60 labelled photos, and of 90 field photos of which 18 are misread."""
    return shutil.copytree(_field_run, tmp_path / "run")


@pytest.fixture(scope="session")
def _unrefereed_run(build_once):
    def build(folder):
        field_votes.scan_alone(field.write_field(folder / "field"), folder / "run")

    return build_once("unrefereed", build) / "run"


@pytest.fixture
def unrefereed_run(_unrefereed_run, tmp_path):
    """The same field photos alone. Without a referee or labels, none is a candidate."""
    return shutil.copytree(_unrefereed_run, tmp_path / "unrefereed")


@pytest.fixture
def cli():
    """Runs the command in this process and returns its result. `code=None` allows any."""

    def run(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert code in (None, result.exit_code), result.output
        return result

    return run


@pytest.fixture
def refused(cli):
    """Runs a command that must end with code 2 and one message, and returns the message."""

    def run(*arguments):
        result = cli(*arguments, code=2)
        assert result.stdout == ""
        assert result.stderr.count("Error: ") == 1
        message = result.stderr.partition("Error: ")[2]
        prose, _, _code = message.strip().partition("\n\n    ")  # a state dict's shows Python
        assert "\n" not in prose
        return message

    return run
