"""Search for a way to feed a model, or an order of its labels, that is much better."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.feeding.label_matching import Matching
from gen_testing.classifiers.feeding.racing import Evidence, is_clearly_more_right, is_plausible
from gen_testing.classifiers.feeding.trial import SMALL_SIDE
from gen_testing.classifiers.feeding.ways import add_bgr, list_scalings
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.scalings import describe_scaling, name_preprocessing, replace_scaling
from gen_testing.utils.class_names import UNMAPPED

WEAK_ACCURACY = 0.6
CLEAR_GAIN = 0.2  # in accuracy

_ALPHA = 0.01
_FEW_ERRORS_LEFT = 0.1  # of the errors that there were
_PILOT, _SMALL_PILOT = 24, 48  # images; a finalist gets four times as many
_ROUNDS = ((4, None), (8, 5), (16, 3))  # misread photos, and how many ways may go on after them
_BAD_LUCK = 0.06  # the chance that a round drops a way which is only just good enough
_FINALISTS = 3
_UNUSUAL_SCALINGS = ("centred", "per-image", "inverted", "inverted-255")
_MAX_PERMUTED = 2000  # classes
_TIE = 0.02  # a simpler correction goes first, unless another is better by more than this

Labels = NDArray[np.int64]


class Correction(NamedTuple):
    cause: str
    flag: str
    way: ClassifierOptions
    mapping: Labels | None  # another order of the labels
    is_right: NDArray[np.bool_]


def find_correction(
    evidence: Evidence, way: ClassifierOptions, matching: Matching, classes: int
) -> Correction | None:
    """Return the simplest of the best corrections, if any is clearly better than `way`."""
    is_right = evidence.are_right(way)
    reordered = None if matching.is_stated else _reorder_labels(evidence, way, None, classes)
    corrections = []
    if reordered and is_clearly_more_right(reordered.is_right, is_right, _ALPHA):
        corrections.append(reordered)  # also where only two of many classes are exchanged
    if is_right.mean() <= 1 - CLEAR_GAIN:
        for correction in _try_other_ways(evidence, way, classes):
            if _is_much_better(correction, is_right, evidence.chance):
                corrections.append(correction)
    if not corrections:
        return None

    def complexity(correction: Correction) -> int:
        """Changing the labels counts for more than the preprocessing, and both for most."""
        if correction.mapping is None:
            return 0
        return 1 if correction.way == way else 2

    best = max(correction.is_right.mean() for correction in corrections)
    near = [each for each in corrections if each.is_right.mean() >= best - _TIE]
    return min(near, key=complexity)


def _is_much_better(correction: Correction, is_right: NDArray[np.bool_], chance: float) -> bool:
    """A weak model must gain much. A fair one must also lose nearly all of its errors.

    The gain must be 20 points. From an accuracy of 60% up, nine errors in ten must go too.
    """
    is_right = is_right[: len(correction.is_right)]
    before = float(is_right.mean())
    after = float(correction.is_right.mean())
    if after < max(before + CLEAR_GAIN - 1e-9, chance + CLEAR_GAIN):
        return False
    is_decisive = before < WEAK_ACCURACY or 1 - after <= _FEW_ERRORS_LEFT * (1 - before)
    return is_decisive and is_clearly_more_right(correction.is_right, is_right, _ALPHA)


def _try_other_ways(
    evidence: Evidence, way: ClassifierOptions, classes: int
) -> Iterator[Correction]:
    names: dict[ClassifierOptions, tuple[str, str]] = {}
    for cause, flag, other in _list_other_ways(evidence, way):
        names.setdefault(other, (cause, flag))
    if max(way.resize or ()) > SMALL_SIDE:
        count = 4 * _PILOT
        finalists = _choose_finalists(evidence, way, list(names), classes)
    else:  # small images cost so little that every way gets the whole pilot
        count = 4 * _SMALL_PILOT
        finalists = list(_rank_on_pilot(evidence, list(names), _SMALL_PILOT, classes))
    is_weak = evidence.are_right(way).mean() < WEAK_ACCURACY
    for other in [way, *finalists]:
        cause, flag = names.get(other, ("", ""))
        (logs,) = evidence.measure([other], count)
        is_possible = is_weak or is_plausible(logs)
        if other != way and is_possible:
            yield Correction(cause, flag, other, None, evidence.are_right(other, count))
        reordered = _reorder_labels(evidence, other, count, classes) if is_possible else None
        if reordered:
            both = f"{cause} and {reordered.cause}" if cause else reordered.cause
            yield reordered._replace(cause=both, flag=flag)


def _choose_finalists(
    evidence: Evidence, way: ClassifierOptions, others: list[ClassifierOptions], classes: int
) -> list[ClassifierOptions]:
    """Return the few ways that may be much better. Ruling all out takes few images."""
    is_right = evidence.are_right(way)
    reordered = _reorder_labels(evidence, way, None, classes)
    if reordered and is_clearly_more_right(reordered.is_right, is_right, _ALPHA):
        assert reordered.mapping is not None
        accuracy = float(reordered.is_right.mean())
        finalists = _keep_mending(evidence, way, others, accuracy)
        finalists += _keep_mending(replace(evidence, mapping=reordered.mapping), way, others)
        is_order_open = accuracy < WEAK_ACCURACY
    else:
        finalists = _keep_mending(evidence, way, others)
        is_order_open = is_right.mean() < min(evidence.chance + CLEAR_GAIN, WEAK_ACCURACY)
    finalists = list(dict.fromkeys(finalists))
    accuracies = (evidence.are_right(other, _PILOT).mean() for other in finalists)
    if not is_order_open or any(accuracy >= WEAK_ACCURACY for accuracy in accuracies):
        return finalists

    # The labels may be in another order too. No order helps a way that gives few distinct answers.
    first = _PILOT // 3
    variety = len(set(evidence.labels[:first].tolist())) // 2 + 1
    answers = [set(logs.argmax(axis=1)) for logs in evidence.measure(others, first)]
    varied = [other for other, own in zip(others, answers, strict=True) if len(own) >= variety]
    scores = _rank_on_pilot(evidence, [*finalists, *varied], _PILOT, classes)
    return [other for other, score in scores.items() if score >= evidence.chance + CLEAR_GAIN / 2]


def _keep_mending(
    evidence: Evidence, way: ClassifierOptions, others: list[ClassifierOptions], to_beat: float = 0
) -> list[ClassifierOptions]:
    """Try the others on images that `way` gets wrong, and keep those that mend most of them.

    They must mend about as many as it takes to be much better, and to reach the accuracy `to_beat`.
    """
    from scipy.special import bdtr

    is_right = evidence.are_right(way)
    accuracy = float(is_right.mean())
    if accuracy > 1 - CLEAR_GAIN:
        return []
    needed = 1 - _FEW_ERRORS_LEFT
    if accuracy < WEAK_ACCURACY:
        needed = min(max(CLEAR_GAIN, to_beat - accuracy) / (1 - accuracy), needed)
    errors = replace(evidence, items=list(compress(evidence.items, ~is_right)))
    for size, room in _ROUNDS:
        count = min(size, len(errors.items))
        errors.measure(others, count)
        mended = {other: int(errors.are_right(other, count).sum()) for other in others}
        others = [other for other in others if bdtr(mended[other], count, needed) > _BAD_LUCK]
        others = sorted(others, key=mended.__getitem__, reverse=True)[:room]
    return [other for other in others if mended[other] >= 0.75 * needed * count]


def _rank_on_pilot(
    evidence: Evidence, ways: list[ClassifierOptions], pilot: int, classes: int
) -> dict[ClassifierOptions, float]:
    """Return the best ways, each with its accuracy in the order of the labels that suits it."""
    evidence.measure(ways, pilot)
    scores = {way: _score_pilot(evidence, way, pilot, classes) for way in ways}
    return dict(sorted(scores.items(), key=lambda pair: -pair[1])[:_FINALISTS])


def _score_pilot(evidence: Evidence, way: ClassifierOptions, count: int, classes: int) -> float:
    reordered = _reorder_labels(evidence, way, count, classes)
    accuracy = evidence.are_right(way, count).mean()
    return float(max(accuracy, reordered.is_right.mean() if reordered else 0))


def _list_other_ways(
    evidence: Evidence, way: ClassifierOptions
) -> Iterator[tuple[str, str, ClassifierOptions]]:
    """Yield each with its description and its flag, the usual ones first."""
    trial = evidence.trial
    has_colour = way.channels != "grey" and trial.channels == 3
    if has_colour:
        order = "rgb" if way.channels == "bgr" else "bgr"
        other = way.replace(channels=order)
        name = name_preprocessing(other.model_dump())
        yield f"{order.upper()} channels", f"--preprocess {name}" if name else "", other
        layout = trial.classifier(way).options.layout
        if layout in ("flat", "flat-hwc"):
            other = way.replace(layout="flat" if layout == "flat-hwc" else "flat-hwc")
            yield "its values flattened in another order", "", other
    if trial.adapter.dtype.kind != "f":
        return
    usual = list_scalings(trial, way)
    names = [*usual, *(add_bgr(usual) if has_colour else []), *_UNUSUAL_SCALINGS]
    for name in names:
        other = way.replace(**replace_scaling(name, way.channels))
        if other != way:
            yield describe_scaling(name), f"--preprocess {name}", other
    pixels = trial.read(way, evidence.items[: 4 * _PILOT]) / np.float32(255)
    axes = (0, 1, 2) if has_colour else None
    mean = np.atleast_1d(pixels.mean(axis=axes, dtype=float)).round(3).tolist()
    std = np.atleast_1d(pixels.std(axis=axes, dtype=float)).round(3).clip(0.01).tolist()
    flag = f"--mean {','.join(map(str, mean))} --std {','.join(map(str, std))}"
    own = way.replace(range=(0, 1), mean=mean, std=std, standardise=None)
    yield "the data's own mean and deviation", flag, own


def _reorder_labels(
    evidence: Evidence, way: ClassifierOptions, count: int | None, classes: int
) -> Correction | None:
    """Find the best class for each label. Each half of the images scores the other's order."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    if classes > _MAX_PERMUTED:
        return None
    now = evidence.mapping
    top = evidence.measure([way], count)[0].argmax(axis=1)
    labels = evidence.labels[:count]
    # Labels that share a class move together. A few unmapped ones may take part, one by one.
    groups = now.copy()
    is_spare = now == UNMAPPED
    if len(now) <= 2 * classes and len(set(now[~is_spare])) == (~is_spare).sum():
        groups[is_spare] = classes + np.arange(is_spare.sum())

    def match(rows: NDArray[np.bool_]) -> Labels:
        table = np.eye(max(groups.max() + 1, classes), classes) / 2  # no change without a reason
        rows = rows & (groups[top] != UNMAPPED)
        np.add.at(table, (groups[top[rows]], labels[rows]), 1)
        chosen = np.full(len(table) + 1, UNMAPPED)
        matched_groups, matched_classes = linear_sum_assignment(table, maximize=True)
        chosen[matched_groups] = matched_classes
        return chosen[groups]

    half = np.zeros(len(labels), bool)
    half[np.argsort(labels, kind="stable")[::2]] = True
    whole = match(np.ones(len(labels), bool))
    if (whole == now).all():
        return None
    crossed = np.where(half, match(~half)[top], match(half)[top])
    return Correction("its labels in another order", "", way, whole, crossed == labels)
