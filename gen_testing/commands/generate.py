"""`generate`: search block after block, and commit each one."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from gen_testing.classifiers.feeding.flags import LabelNames, Numbers, Size, read_feed_flags
from gen_testing.config.files import DEFAULT_PRESET, find_config
from gen_testing.config.request import (
    ClassifierLike,
    ConfigLike,
    Request,
)
from gen_testing.data.opening import DataLike
from gen_testing.errors import InputError
from gen_testing.probes.custom import Probe
from gen_testing.referees.protocol import Referee
from gen_testing.runs.database import has_run, open_store
from gen_testing.runs.kinds import KINDS
from gen_testing.search.engines.factory import open_engine
from gen_testing.sources.protocol import ImageSource
from gen_testing.utils.formatting import quote_path
from gen_testing.utils.paths import PathLike, as_path
from gen_testing.utils.watchdog import DEFAULT_TIMEOUT


def generate(
    out: PathLike | None = None,
    *,
    config: ConfigLike | None = None,
    generator: PathLike | ImageSource | None = None,
    classifier: ClassifierLike | None = None,
    referee: PathLike | Referee | None = None,
    data: DataLike | None = None,
    probes: str | Probe | Sequence[str | Probe] | None = None,
    schedules: str | Sequence[str] | None = None,
    psi: str | float | Sequence[float] | None = None,
    cutoff: int | None = None,
    centre: str | None = None,
    classes: str | int | Iterable[int | str] | None = None,
    seeds: str | int | Iterable[int] | None = None,
    target: int | None = None,
    screen: str | None = None,
    target_class: str | int | None = None,
    stress: int | None = None,
    preprocess: str | None = None,
    mean: Numbers = None,
    std: Numbers = None,
    size: Size = None,
    fit: str | None = None,
    labels: LabelNames = None,
    override_preflight: bool = False,
    device: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    quiet: bool = False,
) -> Path:
    """Search for images that the classifier gets wrong.

    The arguments are the flags of `gen-testing generate`. The same call again resumes, and
    takes whatever is left at None from the run.

    Args:
        out: The run folder, `runs/<config>` by default.
        config: A preset's name, a TOML file, or a dict with the same keys.
        generator: A checkpoint, a `stylegan2_ada.Generator`, a `diffusers` pipeline as
            "hf:OWNER/NAME" or a folder, or your own `ImageSource`, as an object or "file.py:name".
        classifier: What `--classifier` takes, or a `torch.nn.Module` or function from a batch
            of images to scores. Unless the config says otherwise, it gets 0-1 NCHW floats.
        referee: A file of `gen-testing train referee`, or your own `Referee`. It scores every
            candidate.
        data: Real labelled images, for the preflight and the panel: a path or a Python data set.
            A diffusion model varies them.
        probes: Names of built-in probes, and your own `Probe`s.
        schedules: "fixed", "adaptive" or both.
        psi: The truncation values of the fixed schedule, in (0, 3]. Below 1 images are more
            typical, and above 1 more unusual.
        cutoff: Truncate only the layers below this one.
        centre: What truncation pulls toward: "global" or "class".
        classes: Indices or names. A number is always an index.
        seeds: The integers to try in each class, such as "0-99". For a diffusion model, each
            integer is one image.
        target: Stop at this many candidates.
        screen: "ssim", "referee" or "none", for first-flip, style-mix and frontier.
        target_class: The wrong answer that the guided probe is to bring about.
        stress: The size of the stress sample, or 0 for none. By default a run with the guided
            probe has one of up to 12,000 images.
        preprocess: How the classifier's input is scaled, as for `scan`.
        mean: As for `scan`.
        std: As for `scan`.
        size: As for `scan`.
        fit: As for `scan`.
        labels: As for `scan`.
        override_preflight: Search although the preflight fails. The report will say so.
        device: "cpu", "cuda" or "cuda:N". By default the best one present.
        workers: Search in so many processes, or with `ray` in so many actors.
        ray: A Ray cluster's address, "auto" for the one that runs here, or "local" to start one.
        timeout: The seconds that the classifier may take over one batch, or 0 for no limit.
        quiet: Show no progress.

    Returns:
        The run folder, for `open_run`, `report`, `annotate` and `export`.

    Raises:
        InputError: Naming the cause and the fix. What a run has committed stays intact.

    Example:
        >>> folder = gen_testing.generate("runs/sevens", classes=7, seeds="0-4")
        >>> run = gen_testing.open_run(folder)
    """
    request = (
        Request.read(
            config,
            generator,
            classifier,
            referee,
            screen,
            target_class,
            probes=probes,
            schedules=schedules,
            psi=psi,
            cutoff=cutoff,
            centre=centre,
            classes=classes,
            seeds=seeds,
            target=target,
        )
        .with_data(data)
        .with_feed(read_feed_flags(preprocess, mean, std, size, fit, labels))
        .with_keys("stress", images=stress)
    )
    folder = _default_folder(config, request) if out is None else as_path(out)
    generator_flags = {
        "--generator": generator,
        "--schedule": schedules,
        "--psi": psi,
        "--cutoff": cutoff,
        "--centre": centre,
        "--target-class": target_class,
        "--stress": stress,
    }
    _refuse_on_scan(folder, generator_flags)

    with open_engine(workers, ray, device, timeout) as engine, ExitStack() as files:
        from gen_testing.search.runner import Search  # imports torch

        search = Search.prepare(
            request.generated_kind,
            request,
            folder,
            engine,
            files,
            device=device,
            override_preflight=override_preflight,
            quiet=quiet,
        )
        search.run()
    return folder


def _refuse_on_scan(folder: Path, flags: Mapping[str, object]) -> None:
    given = [flag for flag, value in flags.items() if value is not None]
    if not given or not has_run(folder):
        return
    with open_store(folder) as store:
        command = KINDS[store.settings().workload].command
    if command == "scan":
        raise InputError(
            f"{given[0]} does not apply to {folder}, which is a scan of photos. Use another --out, "
            f"or go on with it: gen-testing scan --out {quote_path(folder)}"
        )


def _default_folder(config: ConfigLike | None, request: Request) -> Path:
    if config is None and request.generated_kind == "diffusion":
        return Path("runs", "diffusion")
    if isinstance(config, Mapping):
        return Path("runs", "custom")
    return Path("runs", find_config(config or DEFAULT_PRESET).stem)
