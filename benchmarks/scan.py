"""How good and how cheap the finds of `scan` are: python -m benchmarks.scan clothing.tar

The classifier is an ONNX file. The judge has another architecture, is fitted on all photos that
are not scanned, and takes no part in the search. Its verdicts are model-labelled.
"""

import argparse
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw

import gen_testing
from benchmarks import photo_models
from benchmarks.photo_models import PREPROCESSING
from benchmarks.timing import print_hardware, report_targets
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.loading import load_adapter
from gen_testing.config.request import Request
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.trial import compute_margin
from gen_testing.referees.options import FITTED_REFEREE
from gen_testing.referees.storing import restore_referee
from gen_testing.runs.database import open_store
from gen_testing.runs.resuming import read_stored_run
from gen_testing.search.job import restore_workload
from gen_testing.sources.photos import Photo, PhotoSource
from gen_testing.workloads.photos.files import read_again

MIN_FOUND, MIN_KEPT, MIN_STABLE, MIN_SAVING, MIN_RECALL = 0.5, 0.9, 0.85, 4, 0.9
SHIFTS = ((2, 0), (-2, 0), (0, 2), (0, -2))
JUDGES = {"resnet18": "vit", "vit": "resnet50"}
CPU = torch.device("cpu")


def open_photo_source(run: Path, numbers: list[int]) -> tuple[PhotoSource, list[Photo]]:
    """Return a source that draws the scanned photos with these integers, and those photos."""
    with open_store(run) as store, ExitStack() as files:
        request = Request.read(None, None, None)
        workload = restore_workload(read_stored_run(run), request, CPU, files, roles=())
        photos = read_again(store, workload.open_photos(), workload.frame, numbers)
    return workload.source.with_photos(photo.pixels for photo in photos), photos


def shift(pixels: np.ndarray, down: int, right: int) -> np.ndarray:
    padded = np.pad(pixels, ((0, 0), (2, 2), (2, 2), (0, 0)), "edge")
    return padded[:, 2 - down :, 2 - right :][:, : pixels.shape[1], : pixels.shape[2]]


def sweep(run: Path, classifier: Classifier, limit: int) -> tuple[int, int, int]:
    """Try every condition at five severities, on the first `limit` photos that are read right.

    A photo counts as found by the rule of `scan`: the margin, and then the referee. Returns the
    queries, the photos with a find, and the last integer that was swept.
    """
    with open_store(run) as store:
        settings = store.settings()
        referee = restore_referee(store.meta(FITTED_REFEREE), settings.referee, CPU)
        numbers = [n for (n,) in store.rows("SELECT seed FROM photos WHERE image IS NULL")][:limit]
    margin = settings.probe.severity.min_margin
    source, photos = open_photo_source(run, numbers)
    evaluator = Evaluator(source, classifier, settings.acceptance, settings.search.margin, referee)
    queries = found = 0
    for photo in photos:
        recipes = [
            photo.recipe.replace(conditions={name: severity})
            for severity in (0.2, 0.4, 0.6, 0.8, 1)
            for name in source.conditions
        ]
        broken = (r for r in evaluator.evaluate(recipes) if compute_margin(r) <= -margin)
        scores = (evaluator.scored([render], [True])[0].score for render in broken)
        found += any(score >= settings.referee.min_score for score in scores)
        queries += len(recipes)
    return queries, found, numbers[-1]


def report_evidence(run: Path, name: str) -> None:
    """Print how many photos of one class the referee accepts under blur, and in dim light."""
    with open_store(run) as store:
        settings = store.settings()
        referee = restore_referee(store.meta(FITTED_REFEREE), settings.referee, CPU)
        label = settings.names.index(name)
        numbers = [n for (n,) in store.rows("SELECT seed FROM photos WHERE class = ?", label)][:40]
    source, photos = open_photo_source(run, numbers)
    originals = np.stack([photo.pixels for photo in photos])
    for conditions in ({}, {"dim": 0.3}, {"defocus": 0.3}, {"defocus": 0.6}, {"defocus": 1}):
        pixels = source.render([photo.recipe.replace(conditions=conditions) for photo in photos])
        scores = referee.score_changes(pixels, [label] * len(photos), originals)
        accepted = (scores >= settings.referee.min_score).sum()
        print(f"The referee accepts {accepted} of {len(photos)} {name} under {conditions}")


def write_sheet(finds: list[Image.Image], labels: list[str], path: Path) -> None:
    sheet = Image.new("RGB", (2000, 2000), "white")
    for number, (image, label) in enumerate(zip(finds[:100], labels, strict=False)):
        place = 200 * (number % 10), 200 * (number // 10)
        sheet.paste(image.resize((196, 184)), (place[0], place[1] + 14))
        ImageDraw.Draw(sheet).text(place, label, "black", font_size=12)
    sheet.save(path)


class Judged(NamedTuple):
    kept: int  # finds
    photos_kept: int  # that have such a find
    stable: float  # the share of the shifted finds that are wrong


def load_classifier(run: Path, model: Path) -> Classifier:
    with open_store(run) as store:
        settings = store.settings()
        sample = np.zeros((2, *store.domain().shape), np.uint8)
    return Classifier(load_adapter(str(model), CPU), settings.classifier, settings.names, sample)


def fit_judge(folder: Path, model: str, split: str) -> torch.nn.Module:
    splits = ("fit", "dev") if split == "test" else ("fit",)
    return photo_models.fit_model(folder, JUDGES[model], splits)


def judge_finds(run: Path, folder: Path, model: str, split: str) -> Judged:
    """Ask the judge about a run's finds, shift them, and draw the first on a sheet."""
    opened = gen_testing.open_run(run)
    finds = sorted(opened, key=lambda find: find.recipe.seed.number)
    images = [find.image for find in finds]
    labels = np.array([find.label for find in finds])
    numbers = np.array([find.recipe.seed.number for find in finds])
    headings = [
        f"{opened.class_names[find.label]}: {'+'.join(dict(find.recipe.conditions))}"
        for find in finds
    ]
    write_sheet(images, headings, run / "sheet.png")
    name = JUDGES[model]
    judge = fit_judge(folder, model, split)
    is_kept = photo_models.run_model(judge, images, name).argmax(axis=1) == labels
    photos_kept = len(set(numbers[is_kept]))
    print(
        f"The judge, a {name}, keeps {is_kept.sum()} of {len(finds)} finds: {is_kept.mean():.1%}. "
        f"They are of {photos_kept} of the {len(set(numbers))} photos with a find."
    )

    pixels = np.stack([np.atleast_3d(image) for image in images])
    classifier = load_classifier(run, photo_models.write_onnx(folder, model))
    answers = [classifier.predict(shift(pixels, *by)) for by in SHIFTS]
    stable = float(np.mean(np.array(answers) != labels))
    print(f"Still wrong after a two-pixel shift, over four directions: {stable:.1%}")
    return Judged(int(is_kept.sum()), photos_kept, stable)


def report_sources(run: Path, folder: Path, model: str, split: str) -> None:
    """Print how many of the finds' untouched photos the judge keeps."""
    finds = {find.recipe.seed: find for find in gen_testing.open_run(run)}.values()
    answers = photo_models.run_model(
        fit_judge(folder, model, split), [find.source for find in finds], JUDGES[model]
    )
    is_kept = answers.argmax(axis=1) == [find.label for find in finds]
    print(f"It keeps {is_kept.mean():.1%} of their untouched photos.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    photo_models.add_arguments(parser)
    parser.add_argument("--model", choices=PREPROCESSING, default="resnet18")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--limit", type=int, default=300)
    parser.add_argument("--sweep", type=int, default=100, help="photos to sweep; 0 for none")
    parser.add_argument("--evidence", metavar="CLASS", help="show what the referee makes of it")
    parser.add_argument("--run", type=Path, help="score this finished scan of the same photos")
    options = parser.parse_args()
    print_hardware()
    folder = photo_models.unpack(options.archive, options.work)
    model, run = photo_models.write_onnx(folder, options.model), options.run
    if run is None:
        shutil.rmtree(run := folder / f"run-{options.model}-{options.split}", ignore_errors=True)
        flags = {"limit": options.limit, "preprocess": PREPROCESSING[options.model]}
        no_rates = {"scan": {"rate_photos": 0, "rate_share": 0}}  # they do not change the finds
        gen_testing.scan(model, folder / options.split, out=run, config=no_rates, **flags)
    result, finds = gen_testing.report(run, offline=True, quiet=True), gen_testing.open_run(run)
    photos = result.runs[0]["photos"]
    share = photos["with_find"] / photos["read_right"]
    print(
        f"{photos['read_right']} of {photos['scanned']} photos are read right, and "
        f"{photos['with_find']} have a find: {share:.1%}. Candidates by probe: "
        f"{ {arm['probe']: arm['candidates'] for arm in result.arms} }. The referee rejected "
        f"{result['failed_referee']} flips, and reads {photos['referee_accuracy']:.1%} of photos."
    )

    judged = judge_finds(run, folder, options.model, options.split)
    report_sources(run, folder, options.model, options.split)
    print(f"Queries for a photo with a find: {result.renders / photos['with_find']:.1f}")
    checks = {
        "finds": share >= MIN_FOUND,
        "kept": judged.kept >= MIN_KEPT * len(finds),
        "shift": judged.stable >= MIN_STABLE,
    }

    if options.sweep:
        swept_queries, swept, last = sweep(run, load_classifier(run, model), options.sweep)
        with open_store(run) as store:
            ((queries,),) = store.rows("SELECT sum(renders) FROM trials WHERE seed <= ?", last)
        found = len({f.recipe.seed for f in finds if f.recipe.seed.number <= last})
        saving = (swept_queries / swept) / (queries / found)
        print(
            f"On the first {last + 1} photos the sweep breaks {swept} with {swept_queries:,} "
            f"queries, and scan {found} with {queries:,}: {saving:.1f} times fewer for a find."
        )
        checks |= {"queries": saving >= MIN_SAVING, "recall": found >= MIN_RECALL * swept}
    if options.evidence:
        report_evidence(run, options.evidence)
    print(f"The first 100 finds are in {run / 'sheet.png'}.")
    return report_targets([name for name, is_met in checks.items() if not is_met])


if __name__ == "__main__":
    sys.exit(main())
