"""What to do next, for the state that some runs are in."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.scalings import SCALING_KEYS, name_preprocessing
from gen_testing.reports.model import Summary
from gen_testing.reports.sections.base import RunReport, Step
from gen_testing.reports.sections.field import Field
from gen_testing.reports.wording import format_argument, format_path
from gen_testing.utils.formatting import quote_path
from gen_testing.utils.model_files import BUNDLED
from gen_testing.utils.paths import shorten_path
from gen_testing.utils.user_code import HUB, TIMM

_MOST_TO_JUDGE = 500
_SAMPLE = 300
_MOST_LABELS = 30
_KEYS_WITHOUT_FLAG = {"labels", "interpolation", "crop_from", "layout"}


def suggest_next_step(summary: Summary) -> Step:
    figures, reports, verdicts = summary
    for report in reports:
        if not report.run.is_complete:
            text = "If the search is running, reload this page later. If it has stopped, finish it"
            return Step(text, [report.source.suggest_search()])
    fields = list(filter(None, (report.find(Field) for report in reports)))
    untold = [f.ask_for_people(shorten_path(f.run.path)) for f in fields if f.needs_people]
    if untold:
        return Step("To tell the accuracy in the field, have two people judge a sample", untold)
    search_on = [reports[0].source.suggest_search()]
    # People can find errors among the field photos that are no candidates.
    with_missed = [field.report for field in fields if field.told.missed]
    with_finds = [report for report in reports if report.run.candidates or report in with_missed]
    if not with_finds and figures.counts.accepted:
        return Step("Nothing was found, so search on", search_on)
    if not with_finds:
        text = "Mend the classifier's input or output, and search into a new folder. To check it"
        return Step(text, ["gen-testing doctor --classifier MODEL"])

    together = defaultdict(list)  # only runs with the same classes and size share a queue
    for report in with_finds:
        together[report.run.domain].append(quote_path(shorten_path(report.run.path)))
    groups = [" ".join(folders) for folders in together.values()]
    annotate = [f"gen-testing annotate {folders}" for folders in groups]
    if verdicts.origin != "person":
        if figures.counts.candidates > _MOST_TO_JUDGE and figures.judged.basis != "sample":
            commands = [f"{command} --sample {_SAMPLE}" for command in annotate]
            return Step("Have two people judge a sample of the candidates", commands)
        return Step("Have two people judge the candidates", annotate)
    if verdicts.answers_wanted:
        text = f"Finish judging, which needs at least {verdicts.answers_wanted:,} more answers"
        return Step(text, annotate)
    if not figures.judged.valid and not with_missed:
        return Step("Judging is complete, and people confirmed nothing. Search on", search_on)
    suites = ["suite"] if len(groups) == 1 else [f"suite-{n + 1}" for n in range(len(groups))]
    commands = [f"gen-testing export {f} --out {s}" for f, s in zip(groups, suites, strict=True)]
    return Step("Judging is complete. Keep the faults as a regression suite", commands)


def list_steps(summary: Summary) -> Iterator[Step]:
    """Yield the next step and, for one run, how to get a better model and show that it is one."""
    steps = [suggest_next_step(summary)]
    if len(summary.reports) == 1:
        (report,) = summary.reports
        steps += [step for section in report.sections for step in section.list_steps()]
        steps += _suggest_comparison(report)
    yield from sorted(steps, key=lambda step: not step.is_first)


def _suggest_comparison(report: RunReport) -> Iterator[Step]:
    """Repeat the run's settings. What lies outside the working folder gets only its name."""
    flags = report.source.list_comparison_flags()
    if flags is None:
        return
    options = report.run.settings.classifier
    if not (options.file or "").startswith((BUNDLED, TIMM, HUB)):
        stated = report.run.preflight.get("stated", ())
        needs_config = "--config" not in flags and _KEYS_WITHOUT_FLAG.intersection(stated)
        flags += _list_feed_flags(options, stated)
        if needs_config:
            flags += ["--config", "CONFIG"]
    old = format_path(options.file) if options.file else "OLD"
    command = shlex.join(["gen-testing", "compare", old, "NEW", *flags])
    step = report.source.describe_comparison()
    settings = report.run.settings
    paths = filter(None, [options.file, settings.data.path, settings.field.path])
    if any(Path(shorten_path(path)).resolve() != Path(path).resolve() for path in paths):
        step = step._replace(text=f"{step.text}. Fill in the folders, which a report leaves out")
    yield step._replace(commands=[command])


def _list_feed_flags(options: ClassifierOptions, stated: Collection[str]) -> list[str]:
    """Return flags for the keys of [classifier] that the user stated. `compare` finds the rest."""
    flags = []
    if set(SCALING_KEYS).intersection(stated) and not options.rivals:
        name = name_preprocessing(options.model_dump())
        flags += ["--preprocess", name] if name else _list_normalisation_flags(options)
    if "resize" in stated and options.resize:
        flags += ["--size", "x".join(map(str, options.resize))]
    if "fit" in stated and options.fit:
        flags += ["--fit", options.fit]
    names = options.label_names
    if "label_names" in stated and names:
        is_short = len(names) <= _MOST_LABELS and "," not in "".join(names)
        flags += ["--labels", ",".join(names) if is_short else "LABELS"]
    return flags


def _list_normalisation_flags(options: ClassifierOptions) -> list[str]:
    """Fold the range into a mean and a deviation of 0-1 input."""
    black, white = options.range or (0, 1)
    mean = [(value - black) / (white - black) for value in options.mean or (0,)]
    std = [value / (white - black) for value in options.std or (1,)]
    order = ["--preprocess", "0-1,bgr"] if options.channels == "bgr" else []
    return [*order, "--mean", format_argument(mean), "--std", format_argument(std)]
