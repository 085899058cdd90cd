"""`generate`: search block after block, and commit each one."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from gen_testing.config.files import DEFAULT_PRESET, find_config
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.locking import exclusive
from gen_testing.models.specs import is_program
from gen_testing.paths import PathLike, as_path
from gen_testing.probes.evaluator import Evaluator
from gen_testing.progress import note, progress
from gen_testing.runs import trust
from gen_testing.runs.blocks import blocks_of, search_block
from gen_testing.runs.derived import PAGE, PICTURES, TABLE, write_derived
from gen_testing.runs.recording import adopt_referee, create_run, extend_run, record_block
from gen_testing.runs.request import ConfigLike, LiveModel, Request, split_model
from gen_testing.runs.store import DATABASE, Store, has_run, open_store

if TYPE_CHECKING:
    from gen_testing.runs.plan import Plan

_FILES_SECONDS = 10


def generate(
    out: PathLike | None = None,
    *,
    config: ConfigLike | None = None,
    generator: PathLike | None = None,
    classifier: PathLike | LiveModel | None = None,
    referee: PathLike | None = None,
    data: PathLike | None = None,
    probes: str | Sequence[str] | None = None,
    schedules: str | Sequence[str] | None = None,
    psi: str | float | Sequence[float] | None = None,
    cutoff: int | None = None,
    centre: str | None = None,
    classes: str | int | Iterable[int] | None = None,
    seeds: str | int | Iterable[int] | None = None,
    target: int | None = None,
    screen: str | None = None,
    target_class: str | int | None = None,
    override_preflight: bool = False,
    device: str | None = None,
    quiet: bool = False,
) -> Path:
    """Search for images that the classifier gets wrong, and return the run folder.

    The arguments are the flags of `gen-testing generate`. The same call again resumes, and
    takes whatever is left at None from the run.

    Args:
        out: The run folder, `runs/<config>` by default.
        config: A preset's name, a TOML file, or a dict with the same keys.
        classifier: What `--classifier` takes, or a `torch.nn.Module` or function from a batch
            of images to scores. Unless the config says otherwise, it gets 0-1 NCHW floats.
        referee: A file of `gen-testing train referee`. It scores every candidate.
        data: Real labelled images, for the preflight and the panel.
        screen: "ssim", "referee" or "none", for first-flip, style-mix and frontier.
        target_class: The wrong answer that the guided probe is to bring about.
        override_preflight: Search although the preflight fails. The report will say so.
        quiet: Show no progress.

    Raises:
        InputError: Naming the cause and the fix. What a run has committed stays intact.
    """
    live, file = split_model(classifier)
    request = Request.read(
        config,
        generator,
        file,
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
    ).with_data(data)
    folder = _default_folder(config) if out is None else as_path(out)

    import torch

    with torch.inference_mode(False):  # the caller's may be on, and the guided probe has gradients
        plan = prepare(request, folder, live, device, override_preflight=override_preflight)
        carry_out(plan, request, folder, quiet=quiet)
    return folder


def prepare(
    request: Request,
    folder: Path,
    live: LiveModel | None,
    device: str | None,
    *,
    override_preflight: bool,
) -> "Plan":
    from gen_testing.runs.plan import make_plan  # imports torch

    plan = make_plan(request, folder, live, device)
    if found := plan.preflight:
        if found.problems and not override_preflight:
            raise InputError(
                f"The preflight failed. {found.problems[0]} To search all the same, pass "
                "--override-preflight."
            )
        for text in found.problems + found.warnings:
            note(f"Warning: {text}")
    return plan


def carry_out(plan: "Plan", request: Request, folder: Path, *, quiet: bool) -> None:
    with exclusive(folder, "generate"):
        if plan.examples and plan.preflight:
            _check_vacant(folder)
            meta = {"models": plan.models, "preflight": asdict(plan.preflight)}
            create_run(folder, plan.settings, plan.examples, **meta)
        for model in (plan.settings.classifier, *plan.settings.referee.members):
            if model.file and is_program(model.file):
                trust.remember(folder, model.file)
        with open_store(folder) as store:
            past_target = request.sets("seeds") and not request.sets("target")
            settings = extend_run(store, plan.settings, past_target=past_target)
            try:
                if referee := plan.evaluator.referee:
                    adopt_referee(store, referee, plan.models)
                _search(store, settings, plan.evaluator, quiet)
            finally:
                write_derived(store)


def _default_folder(config: ConfigLike | None) -> Path:
    if isinstance(config, Mapping):
        return Path("runs", "custom")
    return Path("runs", find_config(config or DEFAULT_PRESET).stem)


def _check_vacant(folder: Path) -> None:
    if has_run(folder):
        raise InputError(f"Another `generate` has just started a run in {folder}. Try again.")
    for name in (DATABASE, TABLE, PICTURES, PAGE):
        if (folder / name).exists():
            raise InputError(
                f"{folder} is not a run, and its {name} would be overwritten. Use another --out."
            )


def _search(store: Store, settings: Settings, evaluator: Evaluator, quiet: bool) -> None:
    search, classes = settings.search, len(settings.labels)
    total = len(search.seeds) * classes
    stored = dict(store.db.execute("SELECT block, seeds FROM blocks").fetchall())
    (had,) = store.rows("SELECT count(*) FROM trials WHERE arm = (SELECT min(arm) FROM timings)")[0]
    if not quiet:
        goal = f"until {search.target:,} candidates are found, within " if search.target else ""
        count = f"{total:,} seed{'s' * (total != 1)}"
        note(f"Searching {goal}{count}: classes {search.classes} × seeds {search.seeds}.")
        if len(search.seeds) == 1 and search.seeds.last > 1:
            last = search.seeds.last
            note(
                f"That is one integer in each class. For {last} of them, use --seeds 0-{last - 1}."
            )
        if had:
            note(f"{store.folder} already holds {had:,} of them.")

    done = found = 0
    files_due = 0.0
    with progress("seeds", total, had, show=not quiet) as show:
        for block in blocks_of(search.seeds, search.block_size or 1):
            if search.target and found >= search.target:
                break
            is_new = stored.get(block.number) != str(block.integers)
            if is_new:
                record_block(store, block, search_block(block, settings, evaluator))
            query = "SELECT count(*) FROM flips WHERE block = ? AND failed IS NULL"
            found += store.rows(query, block.number)[0][0]
            done += len(block.integers) * classes
            if is_new:
                show(done, f"candidates: {found:,}")
            if is_new and time.monotonic() >= files_due:
                # Now and then, so that the images can be looked at while the search goes on.
                began = time.monotonic()
                write_derived(store)
                files_due = began + max(30 * (time.monotonic() - began), _FILES_SECONDS)
