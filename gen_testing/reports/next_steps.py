"""What to do next, for the state that some runs are in."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gen_testing.reports import photo_wording, wording
from gen_testing.reports.counts import RunCounts
from gen_testing.utils.formatting import quote_path
from gen_testing.utils.model_files import BUNDLED
from gen_testing.utils.paths import is_file, is_folder
from gen_testing.utils.user_code import HUB, TIMM

_MOST_TO_JUDGE, _SAMPLE = 500, 300


class Step(NamedTuple):
    text: str
    commands: Sequence[str]


def suggest_next_step(runs: Sequence[RunCounts], summary: Mapping[str, Any]) -> Step:
    if unfinished := [run for run in runs if not run.is_complete]:
        return Step("Finish the search", [wording.suggest_search_command(unfinished[0])])
    if not summary["candidates"]:
        if not summary["accepted"]:
            text = (
                "Mend the classifier's input or output, and search into a new folder. To check it"
            )
            return Step(text, ["gen-testing doctor --classifier MODEL"])
        return Step("Nothing was found, so search on", [wording.suggest_search_command(runs[0])])
    together = defaultdict(list)  # only runs with the same classes and size share a queue
    for run in (run for run in runs if run.candidates):
        together[run.domain].append(quote_path(run.folder))
    groups = [" ".join(folders) for folders in together.values()]
    if summary["vote_origin"] != "person":
        is_large = summary["candidates"] > _MOST_TO_JUDGE and summary["basis"] != "sample"
        which, flag = ("a sample of the", f" --sample {_SAMPLE}") if is_large else ("the", "")
        commands = [f"gen-testing annotate {folders}{flag}" for folders in groups]
        return Step(f"Have two people judge {which} candidates", commands)
    if wanted := summary["answers_wanted"]:
        commands = [f"gen-testing annotate {folders}" for folders in groups]
        return Step(f"Finish judging, which needs at least {wanted:,} more answers", commands)
    if not summary["valid"]:
        text = "Judging is complete, and people confirmed nothing. Search on"
        return Step(text, [wording.suggest_search_command(runs[0])])
    suites = ["suite"] if len(groups) == 1 else [f"suite-{n + 1}" for n in range(len(groups))]
    commands = [f"gen-testing export {f} --out {s}" for f, s in zip(groups, suites, strict=True)]
    return Step("Judging is complete. Keep the faults as a regression suite", commands)


def list_later_steps(runs: Sequence[RunCounts], summary: Mapping[str, Any]) -> Iterator[Step]:
    """For one run: how to get a better model, and how to show that it is one."""
    if len(runs) > 1:
        return
    (run,), (figures,) = runs, summary["runs"]
    if figures["photos"] and (transform := photo_wording.suggest_transform(figures["photos"])):
        yield Step("Train with this among your transforms", [transform])
    if run.has_referee and not figures["stress"] and not figures["photos"]:
        command = f"gen-testing generate --out {quote_path(run.folder)} --stress 12000"
        yield Step("Score the model, and look for its weaknesses", [command])
    if not run.settings.scan.unlabelled and (run.has_referee or figures["photos"]):
        yield Step("Check whether a new model is better", [_suggest_comparison(run)])


def _suggest_comparison(run: RunCounts) -> str:
    """A shared page should not show folders, so what lies elsewhere gets a placeholder."""
    settings, name = run.settings, run.models["classifier"]["name"]
    file, generator = settings.classifier.file or "", settings.generator.file or ""
    is_named = file.startswith((BUNDLED, TIMM, HUB))
    old = quote_path(file) if is_named else _name_if_here(name, "OLD")
    images = "--config CONFIG"
    if settings.is_scan:
        images = f"--data {_name_if_here(run.models['generator']['name'], 'PHOTOS')}"
    elif generator.startswith(BUNDLED):
        images = f"--config {generator.removeprefix(BUNDLED).partition('-generator')[0]}"
    return f"gen-testing compare {old} NEW {images}"


def _name_if_here(name: str, placeholder: str) -> str:
    return quote_path(name) if is_file(Path(name)) or is_folder(Path(name)) else placeholder
