"""Run a scan: read photos block by block, give them to an engine, and commit the results."""

import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gen_testing.classifiers.loading import load_adapter
from gen_testing.config.merging import merge_config
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.search import resuming
from gen_testing.search.engines.factory import Engine
from gen_testing.search.photos.catalogue import (
    Catalogue,
    hash_file,
    open_catalogue,
    stratify,
)
from gen_testing.search.photos.feed import PhotoFeed
from gen_testing.search.photos.plan import ScanPlan, plan_new_scan, plan_stored_scan
from gen_testing.search.plan import Plan
from gen_testing.search.request import LiveModel, Request, require_file
from gen_testing.search.search_loop import PreparedSearch, check_preflight, run_search
from gen_testing.store import photo_queries
from gen_testing.store.database import check_sqlite, open_store
from gen_testing.store.reader import Store
from gen_testing.store.validation_queries import read_examples
from gen_testing.utils.device import choose_device
from gen_testing.utils.formatting import format_count
from gen_testing.utils.log import note, warn
from gen_testing.utils.ranges import Ranges

# Any photo that is read right is searched, and the label is trusted more than a generator's.
_DEFAULTS = {"acceptance": {"min_confidence": 0, "min_lead": 0.05}, "referee": {"min_score": 0.55}}
_MAX_NAMED = 20


def run_scan(
    request: Request,
    folder: Path,
    live: LiveModel | None,
    device: str | None,
    engine: Engine,
    *,
    began: float,
    override_preflight: bool,
    quiet: bool,
) -> None:
    """`began` is the `time.monotonic` at which the command started."""
    check_sqlite()
    stored = resuming.read_stored_run(folder)
    settings = _merge_settings(request, stored, folder, is_live=live is not None)
    data, chosen_device = settings.data, choose_device(device)
    names = None if settings.scan.unlabelled else data.class_names
    with open_catalogue(
        data.path or "", names, data, unlabelled=settings.scan.unlabelled
    ) as catalogue:
        if not quiet:
            apart = ", apart from the training split" * bool(catalogue.training)
            found = format_count(len(catalogue.items), "photo")
            note(f"Found {found}{apart}. Checking the classifier.")
        adapter = load_adapter(
            require_file(settings, "classifier") if live is None else live, chosen_device
        )
        scanned: dict[str, str] = {}
        if stored:
            with open_store(folder) as store:
                scanned = {row.file: row.sha256 for row in photo_queries.read_photos(store)}
                meta = _read_meta(store)
                sample = np.stack([store.pixels(row.image) for row in read_examples(store)[:8]])
            planned = plan_stored_scan(
                request, settings, stored, meta, sample, adapter, chosen_device
            )
            _restore_order(catalogue, settings)
            catalogue.read_sizes()
        else:
            planned = plan_new_scan(request, settings, catalogue, adapter, chosen_device)
            check_preflight(planned.plan, override=override_preflight)
        changed = _find_changed(catalogue, scanned, folder)
        plan = _with_size(planned, request, catalogue, scanned, time.monotonic() - began)
        if not quiet:
            _announce(planned._replace(plan=plan), catalogue, len(scanned))
        feed = PhotoFeed(plan, catalogue, scanned, changed, engine(plan), quiet)
        run_search(PreparedSearch(plan, feed.results, feed.record), request, folder, quiet=quiet)


def _merge_settings(
    request: Request, stored: resuming.StoredRun | None, folder: Path, *, is_live: bool
) -> Settings:
    if stored and not stored.settings.is_scan:
        raise InputError(f"{folder} is a run of `generate`. Use another --out.")
    # A preset's generator, and the size that it draws, have no part in a scan.
    given = [{k: v for k, v in layer.items() if k != "generator"} for layer in request.given]
    settings = merge_config(stored.settings.as_layer() if stored else _DEFAULTS, *given)
    if is_live:
        settings = settings.model_copy(
            update={"classifier": settings.classifier.replace(file=None)}
        )
    if stored:
        stored.check_loadable(request, settings, live=is_live, searching=True)
        if settings.data.fit != stored.settings.data.fit:
            raise stored.refusal([f"data.fit is {stored.settings.data.fit} there"])
    elif not is_live and settings.classifier.file is None:
        raise InputError("No classifier is named. Pass --classifier SPEC.")
    if settings.data.path is None:
        raise InputError("No photos are named. Pass --data with a folder, a table or an archive.")
    if folder.resolve().is_relative_to(Path(settings.data.path).resolve()):
        raise InputError(
            f"The run {folder} would lie among the photos, where nothing is ever written. Choose "
            "an --out outside their folder."
        )
    return settings


def _read_meta(store: Store) -> dict[str, Any]:
    return {key: store.meta(key) for key in ("photos", "photo_referee") if store.has_meta(key)}


def _restore_order(catalogue: Catalogue, settings: Settings) -> None:
    """Treat the photos as the first call did."""
    if settings.scan.unlabelled:
        catalogue.items = stratify(item._replace(label=None) for item in catalogue.items)
    elif catalogue.names is None:
        raise InputError(f"{settings.data.path} has no labels, unlike the photos of this run.")
    chosen = {None, *settings.labels}
    catalogue.items = [item for item in catalogue.items if item.label in chosen]


def _find_changed(catalogue: Catalogue, scanned: dict[str, str], folder: Path) -> dict[str, str]:
    """Warn of each scanned photo that has changed or gone, and return which of the two."""
    now = {item.file: hash_file(item) for item in catalogue.items if item.file in scanned}
    changed = {
        file: "has changed" if now.get(file) else "is gone"
        for file, sha256 in scanned.items()
        if now.get(file) != sha256
    }
    if len(scanned) > 3 and len(changed) == len(scanned):
        raise InputError(
            f"None of the photos of {folder}, such as {min(scanned)}, is in --data as it was. "
            "Name the run's own photos, or use another --out."
        )
    for file, what in islice(changed.items(), _MAX_NAMED):
        warn(f"{file} {what} since it was scanned. The run keeps what it found then.")
    if len(changed) > _MAX_NAMED:
        warn(f"So have {len(changed) - _MAX_NAMED:,} more photos, which the report lists.")
    return changed


def _with_size(
    planned: ScanPlan,
    request: Request,
    catalogue: Catalogue,
    scanned: dict[str, str],
    elapsed: float,
) -> Plan:
    """Set the number of photos and, for a new run, the block size."""
    (plan, speed), is_new = planned, planned.plan.preflight is not None
    settings, limit = plan.settings, plan.settings.search.seeds.last + 1
    if is_new and not request.sets("seeds"):
        if not request.sets("rate_photos", "scan"):
            scan = settings.scan.model_copy(
                update={"rate_photos": speed.choose_rate_photos(settings)}
            )
            settings = settings.model_copy(update={"scan": scan})
        limit = speed.choose_limit(settings, elapsed)
    available = len(
        scanned.keys() | {item.file for item in catalogue.items} - catalogue.unreadable.keys()
    )
    settings = settings.with_search(
        seeds=Ranges.parse(range(min(limit, available))),
        block_size=settings.search.block_size or speed.choose_block_size(settings),
    )
    return replace(plan, settings=settings)


def _announce(planned: ScanPlan, catalogue: Catalogue, had: int) -> None:
    settings = planned.plan.settings
    if (limit := len(settings.search.seeds)) <= had:
        note(f"The run already holds {format_count(had, 'photo')}.")
        return
    seconds = planned.speed.estimate_seconds(settings, had, limit)
    duration = (
        format_count(round(seconds / 60), "minute")
        if seconds >= 55
        else format_count(int(seconds) + 1, "second")
    )
    conditions = format_count(len(planned.plan.evaluator.source.conditions) or 1, "condition")
    note(
        f"Scanning {limit - had:,} {'more ' * bool(had)}of {len(catalogue.items):,} photos under "
        f"{conditions}. That will take about {duration} in one process."
    )
