"""`study`: search several data sets under shared settings, and write one report."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from gen_testing.commands.report import report
from gen_testing.config.files import find_config, read_config
from gen_testing.config.merging import validate_layer
from gen_testing.config.request import ConfigLike, Request
from gen_testing.config.schema import Settings, Study
from gen_testing.errors import InputError, writing_to
from gen_testing.reports.metric_weights import find_metric
from gen_testing.reports.results import Report
from gen_testing.runs.derived_files import PAGE
from gen_testing.search.engines.factory import open_engine
from gen_testing.utils.log import note
from gen_testing.utils.paths import PathLike, as_path, prepare_file
from gen_testing.utils.watchdog import DEFAULT_TIMEOUT
from stylegan2_ada.atomic import write_atomically

_INPUT_FLAG = re.compile(r"--(preprocess|mean|size|fit|labels)\b")


def study(
    config: ConfigLike,
    out: PathLike | None = None,
    *,
    seeds: str | int | Iterable[int] | None = None,
    override_preflight: bool = False,
    device: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    alexnet: PathLike | None = None,
    offline: bool = False,
    quiet: bool = False,
) -> Report:
    """Search several data sets on the same seeds, and write one report that compares them.

    Every data set passes its preflight before the first is searched. The same call again resumes.

    Args:
        config: The preset "paper", or a TOML file or dict with a `[study]` section.
        out: The folder for the runs and the report, `studies/<config>` by default.
        seeds: The integers to try in each class, in place of the config's.
        override_preflight: Search even if a preflight fails.
        device: "cpu", "cuda" or "cuda:N". By default the best one present.
        workers: The number of processes that search.
        ray: The address of a Ray cluster to search on, or "local" to start one.
        timeout: The seconds that the classifier may take for one batch; 0 for no limit.
        alexnet: torchvision's AlexNet weights for LPIPS, in place of a download.
        offline: Do not download those weights.
        quiet: Show no progress.

    Returns:
        The report's figures, as `report` returns them. `runs` has an entry for each data set.

    Example:
        >>> result = gen_testing.study("paper", "studies/paper", seeds="0-9")
        >>> runs = [gen_testing.open_run(entry["run"]) for entry in result.runs]
    """
    name = "custom" if isinstance(config, Mapping) else find_config(config).stem
    folder = Path("studies", name) if out is None else as_path(out)
    requests = {folder / name: request for name, request in _read_requests(config, seeds).items()}
    if alexnet is not None:
        find_metric(as_path(alexnet), offline=True)
    with open_engine(workers, ray, device, timeout) as engine, ExitStack() as files:
        from gen_testing.search.runner import Search  # imports torch

        searches = {}
        for run, request in requests.items():
            if not quiet:
                note(f"Checking the models of {run.name}.")
            try:
                searches[run] = Search.prepare(
                    request.generated_kind,
                    request,
                    run,
                    engine,
                    files,
                    device=device,
                    override_preflight=override_preflight,
                    quiet=quiet,
                )
            except InputError as error:
                raise InputError(f"{run.name}: {_without_input_flags(str(error))}") from error
        prepare_file(folder / PAGE)
        for number, run in enumerate(requests, 1):
            if not quiet:
                note(f"Data set {number} of {len(requests)}: {run.name}")
            searches.pop(run).run()
    result = report(
        *requests,
        out=folder / PAGE,
        tables=folder / "tables",
        alexnet=alexnet,
        offline=offline,
        quiet=quiet,
    )
    with writing_to(folder):
        write_atomically(folder / "report.json", json.dumps(result, indent=1).encode())
    return result


def _without_input_flags(message: str) -> str:
    """Drop the sentences that advise flags for one classifier, which a study has several of."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", message)
    return " ".join(sentence for sentence in sentences if not _INPUT_FLAG.search(sentence))


def _read_requests(config: ConfigLike, seeds: object) -> dict[str, Request]:
    """Return the search request of each data set, by the name of its run folder."""
    shared = read_config(config)
    section = Study.model_validate(shared.pop("study", {}))
    if not section.datasets:
        raise InputError(
            "The config names no data sets. Add a [study] section with datasets = [...], listing "
            "presets or config files, as the preset `paper` does."
        )
    # All runs get the same seeds. A data set's own seeds or target would make them differ.
    default_seeds = shared.get("search", {}).get("seeds") or Settings().search.seeds
    search = {"seeds": default_seeds if seeds is None else seeds}
    requests: dict[str, Request] = {}
    for dataset in section.datasets:
        name = find_config(dataset).stem
        dataset_config = read_config(dataset)
        if name.casefold() in map(str.casefold, ["tables", *requests]):
            raise InputError(
                f"Two of the study's folders would be called {name}. Rename {dataset}."
            )
        dataset_config.get("search", {}).pop("target", None)
        requests[name] = Request(
            [dataset_config, shared, validate_layer({"search": search})],
            names_config=True,
            more_probes=section.more_probes,
        )
    return requests
