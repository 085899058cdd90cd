"""Run the paper's experiment, or go on with it, and say which of its claims hold.

    python -m benchmarks.claims [--rounds 8] [--mnist DATA --fashion-mnist DATA --cifar10 DATA]

It trains the judges and the weak classifiers, and then searches and judges in rounds, each of
which adds seeds to every cell. The same command resumes, and more --rounds extend it. It prints
the tables, and writes them to --out with the plot and sheets of kept inputs. "Kept" is
model-labelled, and no substitute for people's votes.
"""

import argparse
import time
from pathlib import Path

from benchmarks.claims import pictures
from benchmarks.claims.judging import CachedJudge, judge_run, load_judge, read_sweep
from benchmarks.claims.subjects import DATASETS, SUBJECTS, Subject, is_searched, locate_run, search
from benchmarks.claims.tables import Result, format_tables
from benchmarks.claims.verdicts import PROBES, Sweep, check_claims
from gen_testing.config.files import read_config
from gen_testing.errors import InputError
from gen_testing.reports.metric_weights import HOW_TO_ADD, find_metric
from gen_testing.reports.perceptual import load_embedding
from gen_testing.utils.allocator import keep_freed_memory
from gen_testing.utils.cache import cache_folder
from gen_testing.utils.log import note

_ROUNDS = 8


def parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = [subject.name for subject in SUBJECTS]
    parser.add_argument("--rounds", type=int, default=_ROUNDS)
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="SUBJECT")
    parser.add_argument("--out", type=Path, default=Path("studies/claims"))
    for name in DATASETS:
        parser.add_argument(f"--{name}", default=name, help="its images, if not to be downloaded")
    parser.add_argument("--models", type=Path, default=cache_folder() / "benchmarks")
    parser.add_argument("--bfloat16", action="store_true", help="faster, if the CPU has it")
    parser.add_argument("--alexnet", type=Path, help="its weights, if not to be downloaded")
    parser.add_argument(
        "--keep-from", type=float, help="another probability from which the judges keep an image"
    )
    options = parser.parse_args(arguments)
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if options.keep_from is not None and not 0 < options.keep_from <= 1:
        parser.error("--keep-from must be above 0, and at most 1")
    return options


def grow(subject: Subject, rounds: int, judge: CachedJudge, options: argparse.Namespace) -> None:
    """Search and judge what the subject lacks of so many rounds."""
    for probe in PROBES:
        integers = rounds * subject.integers[probe]
        if is_searched(locate_run(subject, probe, options), integers):
            continue
        began = time.monotonic()
        folder = search(subject, probe, integers, options)
        searched = time.monotonic()
        judge_run(folder, judge)
        note(
            f"Round {rounds}, {folder.name}: searched in {searched - began:.0f} s, judged in "
            f"{time.monotonic() - searched:.0f} s."
        )


def read_sweeps(
    subject: Subject, judge: CachedJudge, options: argparse.Namespace
) -> dict[str, Sweep]:
    return {
        probe: read_sweep(
            locate_run(subject, probe, options), options.rounds * subject.integers[probe], judge
        )
        for probe in PROBES
    }


def main(arguments: list[str] | None = None) -> None:
    options = parse_options(arguments)
    metric = find_metric(options.alexnet, offline=False)
    if metric is None:
        raise InputError(f"Diversity cannot be measured. {HOW_TO_ADD}")
    embed = load_embedding(metric)
    subjects = [subject for subject in SUBJECTS if subject.name in options.only]
    datasets = dict.fromkeys(subject.dataset for subject in subjects)
    judges = {dataset: load_judge(dataset, options) for dataset in datasets}
    for rounds in range(1, options.rounds + 1):
        for subject in subjects:
            grow(subject, rounds, judges[subject.dataset], options)

    results = []
    for subject in subjects:
        sweeps = read_sweeps(subject, judges[subject.dataset], options)
        result = Result(subject, sweeps, list(check_claims(sweeps, subject.levels, embed)))
        class_names = read_config(subject.dataset)["data"]["class_names"]
        pictures.write_sheet(result, class_names, options.out / f"{subject.name}-kept.png")
        results.append(result)
    tables = format_tables(results)
    print(tables)
    (options.out / "tables.md").write_text(tables + "\n", encoding="utf-8")
    pictures.plot_costs(results, options.out / "paper.png")


if __name__ == "__main__":
    keep_freed_memory()
    try:
        main()
    except InputError as error:
        raise SystemExit(f"Error: {error}") from None
