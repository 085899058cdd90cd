"""How true the accuracy is that `scan --field` tells, and how many of its suspects are errors.

    python -m benchmarks.field_accuracy DATA [--part dev] [--trials 200]

It runs the product's referee, rule of trust and interval on cached features. A resample draws three
quarters of the labelled photos, and as many field photos as there are with replacement, so the
truth is the accuracy on all of the part's field photos.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from benchmarks import field_sets, photo_models
from benchmarks.field_sets import Photos
from gen_testing.referees.image_text import ImageTextModel
from gen_testing.referees.options import DEFAULT_TEXT_MODEL, RefereeOptions
from gen_testing.referees.text_referee import Labelled, TextReferee, fit_text_referee, write_texts
from gen_testing.referees.trust import judge_trust
from gen_testing.stats.field_accuracy import refereed_interval

_PARTLY = 0.25  # the share of shifted photos, where the others are more of the same
_STRANGERS = 0.2  # the share of photos of no class, where some are mixed in


class Answered(NamedTuple):
    photos: Photos
    probabilities: dict[str, np.ndarray]  # by network

    def take(self, rows: np.ndarray) -> "Answered":
        return Answered(self.photos.take(rows), {k: p[rows] for k, p in self.probabilities.items()})

    def join(self, others: "Answered", share: float) -> "Answered":
        """Add so many of `others` that they are this share of all."""
        count = round(len(self.photos.labels) * share / (1 - share))
        others = others.take(
            np.random.RandomState(0).permutation(len(others.photos.labels))[:count]
        )
        photos = Photos(*map(np.concatenate, zip(self.photos, others.photos, strict=True)))
        answers = {
            k: np.vstack([p, others.probabilities[k]]) for k, p in self.probabilities.items()
        }
        return Answered(photos, answers)


class Case(NamedTuple):
    title: str
    names: list[str]
    labelled: Answered
    field: Answered


class Opinion(NamedTuple):
    label: None
    referee_class: int
    referee_probability: float


def read_split(folder: Path, split: str, model: ImageTextModel, networks: list[str]) -> Answered:
    answers = {network: field_sets.classify(folder, network, split) for network in networks}
    return Answered(field_sets.read_photos(folder, split, model), answers)


def list_cases(arguments: argparse.Namespace, model: ImageTextModel) -> Iterator[Case]:
    for name in field_sets.SHIFTED + field_sets.UNSHIFTED:
        folder = photo_models.unpack(arguments.data / f"{name}.tar", arguments.work)
        names = field_sets.list_names(folder)
        labelled = read_split(folder, arguments.part, model, arguments.networks)
        if name in field_sets.SHIFTED:
            field = read_split(folder, "field", model, arguments.networks)
            field = field.take(field_sets.select_half(len(field.photos.labels), arguments.part))
        else:
            rows = np.arange(len(labelled.photos.labels))
            field = labelled.take(rows[1::2])
            labelled = labelled.take(rows[::2])
        yield Case(name, names, labelled, field)
        codes = [f"C{number:02d}" for number in range(len(names))]
        yield Case(f"{name}, names that say nothing", codes, labelled, field)
        if name == "actions":
            mixed = field.join(read_strangers(arguments, model), _STRANGERS)
            yield Case(f"{name}, with office photos", names, labelled, mixed)
            usual = read_split(folder, "fit", model, arguments.networks)
            mixed = usual.join(field, _PARTLY)
            yield Case(f"{name}, partly shifted, names that say nothing", codes, labelled, mixed)


def read_strangers(arguments: argparse.Namespace, model: ImageTextModel) -> Answered:
    """Return office photos with the action classifiers' answers, which are all wrong."""
    office = photo_models.unpack(arguments.data / "office.tar", arguments.work)
    photos = field_sets.read_photos(office, arguments.part, model)
    answers = {
        network: field_sets.classify(arguments.work / "actions", network, arguments.part, office)
        for network in arguments.networks
    }
    return Answered(photos._replace(labels=np.full_like(photos.labels, -1)), answers)


def fit(case: Case, photos: Photos, model: ImageTextModel) -> TextReferee:
    texts = write_texts(case.names, RefereeOptions())
    return fit_text_referee(
        model, case.names, texts, Labelled(photos.features, photos.labels, photos.units)
    )


def tell(referee: TextReferee, field: Answered, network: str) -> list[float] | None:
    """Return the accuracy and the two bounds, or None if they are withheld."""
    classes, probabilities = referee.judge(field.photos.features)
    opinions = [Opinion(None, *pair) for pair in zip(classes, probabilities, strict=True)]
    trust = judge_trust(referee.spec.check, opinions)
    if not trust.is_trusted:
        return None
    agrees = field.probabilities[network].argmax(axis=1) == classes
    units = np.arange(len(agrees))
    return [agrees.mean(), *refereed_interval(agrees[None], units, *trust[1:])]


def measure_accuracy(answered: Answered, network: str) -> float:
    return float(np.mean(answered.probabilities[network].argmax(axis=1) == answered.photos.labels))


def estimate_by_confidence(case: Case, network: str) -> float:
    """Average thresholded confidence (Garg et al., arXiv 2201.04234)."""
    error = 1 - measure_accuracy(case.labelled, network)
    threshold = np.quantile(case.labelled.probabilities[network].max(axis=1), error)
    return float(np.mean(case.field.probabilities[network].max(axis=1) > threshold))


def describe_whole(case: Case, referee: TextReferee, network: str) -> str:
    probabilities = case.field.probabilities[network]
    classes = referee.judge(case.field.photos.features).classes
    is_error = probabilities.argmax(axis=1) != case.field.photos.labels
    is_suspect = probabilities.argmax(axis=1) != classes
    least_sure = np.argsort(np.square(probabilities).sum(axis=1))[: is_suspect.sum()]
    told = tell(referee, case.field, network)
    by_confidence = estimate_by_confidence(case, network)
    figure = "withheld" if told is None else "{:.1%} ({:.0%}-{:.0%})".format(*told)
    return (
        f"  {network}: labelled {measure_accuracy(case.labelled, network):.1%}, true "
        f"{1 - is_error.mean():.1%}, told {figure}, ATC {by_confidence:.1%}; "
        f"suspects that are errors {(is_error & is_suspect).sum()}/{is_suspect.sum()}, errors that "
        f"are suspects {(is_error & is_suspect).sum()}/{is_error.sum()}, as many by DeepGini "
        f"{is_error[least_sure].sum()}"
    )


def resample(case: Case, model: ImageTextModel, arguments: argparse.Namespace) -> Iterator[str]:
    rng = np.random.RandomState(0)
    results = {network: [] for network in arguments.networks}
    labelled = len(case.labelled.photos.labels)
    count = len(case.field.photos.labels)
    for trial in range(arguments.trials):
        if trial % arguments.refit == 0:
            rows = rng.permutation(labelled)[: labelled * 3 // 4]
            referee = fit(case, case.labelled.photos.take(rows), model)
        drawn = case.field.take(rng.randint(count, size=count))
        for network, own in results.items():
            told = tell(referee, drawn, network)
            if told is not None:
                own.append([*told, measure_accuracy(drawn, network)])
    for network, own in results.items():
        told, low, high, of_drawn = np.reshape(own, (-1, 4)).T
        truth = measure_accuracy(case.field, network)
        misses = int(((truth < low) | (truth > high)).sum())
        text = f"  {network}, resampled: told {len(told)}, covered or withheld "
        text += f"{arguments.trials - misses} of {arguments.trials}"
        if len(told):
            errors = abs(told - of_drawn)
            text += f"; off by {errors.mean():.1%}, at most {errors.max():.1%}"
            text += f"; width {np.mean(high - low):.0%}"
        yield text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    field_sets.add_arguments(parser)
    parser.add_argument("--part", choices=("dev", "test"), default="test")
    parser.add_argument("--networks", nargs="+", default=list(field_sets.NETWORKS))
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--refit", type=int, default=5, help="trials for each fitted referee")
    arguments = parser.parse_args()
    model = ImageTextModel(DEFAULT_TEXT_MODEL, torch.device("cpu"))
    for case in list_cases(arguments, model):
        referee = fit(case, case.labelled.photos, model)
        check = referee.spec.check
        classes, probabilities = referee.judge(case.field.photos.features)
        on_field = np.mean(classes == case.field.photos.labels)
        print(
            f"{case.title}: by {check.method}, the referee reads {check.accuracy:.1%} of "
            f"{check.photos} labelled photos right, and {on_field:.1%} "
            f"of {len(classes)} field photos, where it expects {probabilities.mean():.1%}"
        )
        for network in arguments.networks:
            print(describe_whole(case, referee, network))
        print(*resample(case, model, arguments), sep="\n", flush=True)


if __name__ == "__main__":
    main()
