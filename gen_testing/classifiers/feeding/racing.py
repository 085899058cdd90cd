"""Choose among ways to feed a model, by dropping those that labelled images rule out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.feeding.trial import Logs, Trial
from gen_testing.classifiers.feeding.ways import Ways
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.scalings import BGR
from gen_testing.data.collection import Item
from gen_testing.stats.proportions import one_sided_sign_test
from gen_testing.utils.class_names import UNMAPPED

Losses = NDArray[np.float64]

FIRST_ROUND = 16  # images; each further round doubles them
# A way is ruled out if it is worse by so many standard errors. It takes one more before the last
# round, since those looks are many, and more or fewer for a way that is likelier or rarer.
_STANDARD_ERRORS = 2
_MIN_GAIN, _MIN_GAIN_SHARE = 0.01, 0.05  # in the mean loss, and of it
_ALPHA = 0.003  # for a way that reads fewer images right
_RARE_ROUND = 64  # on fewer images, a rare way may trail by bad luck
_EASY_LOSS = 0.2
_WORST_LOSS = 5.0
_SHARPNESS = np.geomspace(0.1, 300, 20)  # the median lead, in logits, at each temperature
_TRAINED_LEADS = (0.02, 100)  # a trained network's median lead lies between these, in logits


@dataclass(frozen=True)
class Evidence:
    """Labelled images, with the class of each of the model's labels."""

    trial: Trial
    items: Sequence[Item]
    mapping: NDArray[np.int64]

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        return np.array([item.label for item in self.items])

    def measure(self, ways: Sequence[ClassifierOptions], count: int | None = None) -> list[Logs]:
        return self.trial.measure(ways, self.items[:count])

    def are_right(self, way: ClassifierOptions, count: int | None = None) -> NDArray[np.bool_]:
        (logs,) = self.measure([way], count)
        return np.asarray(self.mapping[logs.argmax(axis=1)] == self.labels[:count])

    def compute_losses(self, logs: Logs) -> Losses:
        """Return each image's cross-entropy at the best temperature.

        Without that, a larger input would win just by making the model surer.
        """
        is_own = self.mapping == self.labels[: len(logs), None]
        scaled = logs / max(measure_lead(logs), 1e-9)
        scaled = scaled.astype(np.float64) - scaled.max(axis=1, keepdims=True)
        own = np.where(is_own, scaled, -np.inf).max(axis=1)
        by_temperature = []
        for sharpness in _SHARPNESS:  # SciPy's logsumexp takes at least three times as long
            losses = np.log(np.exp(sharpness * scaled).sum(axis=1)) - sharpness * own
            by_temperature.append(np.minimum(losses, _WORST_LOSS))
        return np.asarray(min(by_temperature, key=np.mean), np.float64)

    @property
    def chance(self) -> float:
        classes = len(set(self.mapping.tolist()) - {UNMAPPED})
        return 1 / max(classes + int((self.mapping == UNMAPPED).sum()), 2)


def race(evidence: Evidence, ways: Ways, options: Mapping[str, ClassifierOptions]) -> list[str]:
    """Return the names of the ways that remain, the likeliest first."""
    names = [*ways.usual, *ways.rare]
    count = FIRST_ROUND
    while len(names) > 1:
        logs = dict(zip(names, evidence.measure([options[n] for n in names], count), strict=True))
        losses = {name: evidence.compute_losses(logs[name]) for name in names}
        is_last = count >= len(evidence.items)
        are_right = {name: evidence.are_right(options[name], count) for name in names}
        most_right = max(are_right.values(), key=np.sum)
        losses = {
            n: losses[n]
            for n in names
            if not is_clearly_more_right(most_right, are_right[n], _ALPHA)
        }
        names = _keep_possible(losses, ways, is_last=is_last)
        is_late = count >= max(len(evidence.items) / 4, _RARE_ROUND)
        if is_last or (is_late and _are_alike([losses[name] for name in names])):
            names = keep_plausible({name: logs[name] for name in names})
            break
        count *= 2
    return [name for name in names if name in ways.usual] or names


def _keep_possible(losses: Mapping[str, Losses], ways: Ways, *, is_last: bool) -> list[str]:
    """Drop each way that another clearly beats, and each rare one that will not win."""
    limit = _STANDARD_ERRORS + (not is_last)
    best_name = min(losses, key=lambda name: losses[name].mean())
    best_usual = min((losses[n] for n in ways.usual if n in losses), key=np.mean, default=None)
    kept = []
    for name, own in losses.items():
        prior = _rate_rarity(best_name, ways) - _rate_rarity(name, ways)
        own_limit = max(limit + prior + (name == ways.usual[0]), 0)
        is_beaten = _count_standard_errors(losses[best_name], own) > own_limit
        is_early = len(own) < _RARE_ROUND and not is_last
        may_win = best_usual is None or (
            own.mean() < best_usual.mean() and (is_last or not _are_alike([own, best_usual]))
        )
        may_stay = name in ways.usual or is_early or may_win
        if not is_beaten and may_stay:
            kept.append(name)
    return kept


def _rate_rarity(name: str, ways: Ways) -> int:
    """Return 0 for a usual way, 1 for a rare one or BGR, and 2 for BGR with another scaling."""
    if name.endswith(BGR) and name != ways.usual[0]:
        return 1 if name == ways.usual[0] + BGR else 2
    return int(name not in ways.usual)


def _is_gain(first: Losses, second: Losses) -> bool:
    """Return whether `first` is lower by an amount that matters."""
    return bool(second.mean() - first.mean() >= max(_MIN_GAIN, _MIN_GAIN_SHARE * second.mean()))


def _are_alike(losses: Sequence[Losses]) -> bool:
    """Return whether they are so close that further images would hardly rule one out.

    Where nearly every image is easy, the few that tell them apart may be yet to come.
    """
    best = min(losses, key=np.mean)
    return bool(best.mean() > _EASY_LOSS) and not _is_gain(best, max(losses, key=np.mean))


def _count_standard_errors(first: Losses, second: Losses) -> float:
    """Return by how many `first` is lower, or 0 if the gain is negligible."""
    gains = second - first
    if len(gains) < 4 or not _is_gain(first, second):
        return 0
    error = gains.std(ddof=1) / math.sqrt(len(gains))
    return float(gains.mean() / (error + 1e-9))


def is_clearly_more_right(
    first: NDArray[np.bool_], second: NDArray[np.bool_], alpha: float
) -> bool:
    """Apply the one-sided sign test to the images on which the two differ."""
    return one_sided_sign_test(int((first & ~second).sum()), int((second & ~first).sum())) < alpha


def keep_plausible(logs: Mapping[str, Logs]) -> list[str]:
    """Drop the ways that give scores such as no trained network does, unless all do."""
    return [name for name in logs if is_plausible(logs[name])] or list(logs)


def is_plausible(logs: Logs) -> bool:
    least, most = _TRAINED_LEADS
    return least < measure_lead(logs) < most


def measure_lead(logs: Logs) -> float:
    """Return the median lead of the top label over the second, in logits."""
    second, top = np.partition(logs, -2, axis=1)[:, -2:].T
    return float(np.median(top - second))
