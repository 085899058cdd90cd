"""What the study lead decides: how many validators, and a random sample stratified by arm.

The agreements among a run's field photos are one more stratum. They are drawn from the
first 1,000 field photos, whose images the run stores.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gen_testing.errors import InputError
from gen_testing.runs.agreements import count_unlabelled, read_suspect_ids
from gen_testing.runs.run import Run
from gen_testing.utils.log import note
from gen_testing.validation.annotations import Annotations

MAX_VALIDATORS = 100
_FIELD_SHARE = 0.8  # of a sample, for field photos without labels beside other finds


class _Stratum(NamedTuple):
    run: Run
    ids: list[str]
    unlabelled: int  # how many field photos without a label it stands for


def prepare_judging(annotations: Annotations, validators: int | None, sample: int | None) -> None:
    """Store the choices that are given. The others stay as the runs have them."""
    if not any(annotations.candidates) and not any(annotations.agreements):
        raise InputError("There is no candidate to judge yet. Extend the run first.")
    if not annotations.asked and sample is None:
        raise InputError(
            "No field photo is a candidate, but people can tell the accuracy from a random sample "
            "of them. Pass --sample 200."
        )
    if validators is not None and not 2 <= validators <= MAX_VALIDATORS:
        raise InputError(
            f"validators is {validators}, and a verdict takes two. Choose 2-{MAX_VALIDATORS}."
        )
    if sample is not None:
        _draw_sample(annotations, sample)
    annotations.set_validators(validators or annotations.validators)
    if any(annotations.agreements) and not any(annotations.sampled_agreements):
        note(
            "Note: Only candidates are judged. For people to tell the accuracy on the field "
            "photos, pass --sample 200, which draws from the others too."
        )


def _draw_sample(annotations: Annotations, size: int) -> None:
    """Store a sample of `size` images. An earlier sample is added to, never cut."""
    with annotations.writing():
        strata = _list_strata(annotations)
        if size < max(len(strata), 1):
            others = ", and so do the other field photos" if any(annotations.agreements) else ""
            raise InputError(
                f"sample is {size}, but each probe and setting with candidates needs one in it"
                f"{others}. Choose {max(len(strata), 1)} or more."
            )
        sampled = {run: annotations.get_sample(run) for run in annotations.runs}
        held = [sum(name in sampled[run] for name in ids) for run, ids, _ in strata]
        available = [len(stratum.ids) for stratum in strata]
        weights = weigh_strata([stratum.unlabelled for stratum in strata])
        counts = allocate(size, available, held, weights)
        for (run, ids, _), count in zip(strata, counts, strict=True):
            # A hash is as good as a draw, and the same on every machine.
            ids.sort(key=lambda n: (n not in sampled[run], hashlib.sha256(n.encode()).digest()))
            annotations.add_to_sample(run, dict.fromkeys(ids[:count], count / len(ids)))
    annotations.refresh(force=True)


def _list_strata(annotations: Annotations) -> list[_Stratum]:
    arms: dict[Run, dict[int, list[str]]] = {run: defaultdict(list) for run in annotations.runs}
    for candidate in annotations.candidates:
        arms[candidate.run][candidate.arm].append(candidate.id)
    strata = []
    for run in annotations.runs:
        unlabelled = count_unlabelled(run.store)
        suspects = set(read_suspect_ids(run.store).values())
        for ids in arms[run].values():
            strata.append(_Stratum(run, ids, unlabelled.suspects if ids[0] in suspects else 0))
        agreements = [agreement.id for agreement in annotations.get_agreements(run)]
        if agreements:
            strata.append(_Stratum(run, agreements, unlabelled.agreements))
    return strata


def weigh_strata(unlabelled: Sequence[int]) -> list[float]:
    """Return each stratum's share of a sample, given the unlabelled field photos it stands for.

    Those without any get equal shares, since arms are to be compared. Among the others, shares by
    size would suit the accuracy, and equal ones confirm more faults. Square roots lie between.
    """
    roots = list(map(math.sqrt, unlabelled))
    others = unlabelled.count(0)
    return [
        _FIELD_SHARE * root / sum(roots) if root else (1 - _FIELD_SHARE) / others for root in roots
    ]


def allocate(
    size: int, available: Sequence[int], held: Sequence[int], weights: Sequence[float]
) -> list[int]:
    """Divide `size` among the strata by their weights, as closely as their sizes allow."""
    counts = [max(have, min(most, 1)) for most, have in zip(available, held, strict=True)]
    for _ in range(min(size, sum(available)) - sum(counts)):
        with_room = (number for number, most in enumerate(available) if counts[number] < most)
        counts[min(with_room, key=lambda number: counts[number] / weights[number])] += 1
    return counts
