"""`study`: search several data sets under shared settings, and write one report."""

import json
from pathlib import Path
from typing import Any

from gen_testing.config.files import find_config, read_config
from gen_testing.config.merging import validate_layer
from gen_testing.config.schema import Search
from gen_testing.errors import InputError, writing_to
from gen_testing.reports.counts import RunCounts
from gen_testing.reports.metric_weights import find_metric
from gen_testing.reports.reporting import write_report
from gen_testing.search.engines.factory import open_engine
from gen_testing.search.request import Request
from gen_testing.search.runner import prepare_search, run_search
from gen_testing.store.derived_files import PAGE
from gen_testing.utils.atomic import write_atomically
from gen_testing.utils.log import note
from gen_testing.utils.paths import PathLike, as_path, prepare_file


def run_study(
    config: str,
    out: PathLike | None,
    *,
    seeds: str | None,
    override_preflight: bool,
    device: str | None,
    workers: int | None,
    ray: str | None,
    timeout: float,
    alexnet: PathLike | None,
    offline: bool,
) -> tuple[list[RunCounts], dict[str, Any]]:
    """Every data set passes its preflight before the first is searched."""
    folder = Path("studies", find_config(config).stem) if out is None else as_path(out)
    requests = {folder / name: request for name, request in _read_requests(config, seeds).items()}
    if alexnet is not None:
        find_metric(as_path(alexnet), offline=True)
    with open_engine(workers, ray, device, timeout) as engine:
        prepared = {}
        for run, request in requests.items():
            try:
                prepared[run] = prepare_search(
                    request, run, None, device, engine, override_preflight=override_preflight
                )
            except InputError as error:
                raise InputError(f"{run.name}: {error}") from error
        prepare_file(folder / PAGE)
        for number, (run, request) in enumerate(requests.items(), 1):
            note(f"Data set {number} of {len(requests)}: {run.name}")
            run_search(prepared.pop(run), request, run, quiet=False)
    run_counts, figures = write_report(
        list(requests),
        folder / PAGE,
        folder / "tables",
        None,
        alexnet,
        offline=offline,
        quiet=False,
    )
    with writing_to(folder):
        write_atomically(folder / "report.json", json.dumps(figures, indent=1).encode())
    return run_counts, figures


def _read_requests(config: str, seeds: str | None) -> dict[str, Request]:
    """Return the search request of each data set, by the name of its run folder."""
    shared = read_config(config)
    datasets = shared.pop("study", {}).get("datasets")
    if not datasets:
        raise InputError(
            f"{config} names no data sets. Add a [study] section with datasets = [...], listing "
            "presets or config files, as the preset `paper` does."
        )
    # Each data set's own seeds would differ, and a target would end each at another one.
    search = {"seeds": seeds or shared.get("search", {}).get("seeds") or Search().seeds}
    requests: dict[str, Request] = {}
    for dataset in datasets:
        name, dataset_config = find_config(dataset).stem, read_config(dataset)
        if name.casefold() in map(str.casefold, ["tables", *requests]):
            raise InputError(
                f"Two of the study's folders would be called {name}. Rename {dataset}."
            )
        dataset_config.get("search", {}).pop("target", None)
        requests[name] = Request(
            [dataset_config, shared, validate_layer({"search": search})], names_config=True
        )
    return requests
