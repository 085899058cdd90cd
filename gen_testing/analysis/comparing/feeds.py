"""Feed the models of a comparison alike, unless they state otherwise or the images show it."""

from collections.abc import Sequence
from typing import NamedTuple

from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.classifiers.feeding.ways import FILTER, FRAMING, PREPROCESSING, describe_way
from gen_testing.classifiers.scalings import name_preprocessing
from gen_testing.errors import InputError
from gen_testing.utils.formatting import list_some
from gen_testing.utils.log import note, warn


class Feeds(NamedTuple):
    setups: list[ClassifierSetup]
    differences: list[str]  # in what nobody stated, each as a phrase
    warnings: list[str]
    notes: list[str]


def agree_on_feeds(
    setups: Sequence[ClassifierSetup], names: Sequence[str], *, override_preflight: bool
) -> Feeds:
    """Choose for all models together, so that the result does not depend on their order."""
    warnings = _check_models(setups, names, override_preflight)
    agreed = list(setups)
    differences = []
    for topic in (PREPROCESSING, FRAMING, FILTER):
        common = _find_common_ways(setups, topic)
        if common:
            agreed = [s.with_choices({topic: common}) if topic in s.choices else s for s in agreed]
        elif any(topic in setup.found_topics for setup in setups):
            differences.append(_describe_difference(setups, names, topic))
    agreed = _allow_for_averaging(agreed)
    orders = {n: s.label_order for n, s in zip(names, setups, strict=True) if _is_order_found(s)}
    if len(set(orders.values())) > 1:
        differences.append(
            ", and ".join(f"{n} has its labels {order}" for n, order in orders.items())
        )
    notes = []
    for name, setup in zip(names, agreed, strict=True):
        notes += [f"{name}: {sentence}" for sentence in setup.describe()]
        warnings += [f"{name}: {text}" for text in _list_warnings(setup)]
    for text in notes:
        note(text)
    for text in warnings:
        warn(text)
    return Feeds(agreed, differences, warnings, notes)


def _allow_for_averaging(setups: list[ClassifierSetup]) -> list[ClassifierSetup]:
    """Add the box filter to the unknown ones, if the models take different sizes.

    Filters then smooth for one model what the other gets to see, so they no longer cancel out.
    """
    if len({setup.frame.shape[:2] for setup in setups}) == 1:
        return setups
    return [
        setup.with_choices({FILTER: [*setup.choices[FILTER], "box"]})
        if FILTER in setup.choices
        else setup
        for setup in setups
    ]


def _check_models(
    setups: Sequence[ClassifierSetup], names: Sequence[str], override: bool
) -> list[str]:
    """Stop at a problem, unless it is that of a later model which is simply worse."""
    warnings = []
    for number, (name, setup) in enumerate(zip(names, setups, strict=True)):
        if setup.problem is None:
            continue
        is_just_worse = number > 0 and setup.problem.kind in ("chance", "misstated", "ambiguous")
        if not is_just_worse and not override:
            role = "the baseline " if number == 0 else ""
            raise InputError(
                f"The preflight failed for {role}{name}. {setup.problem.text} For one model alone, "
                "give such flags once for each model, or name a TOML file in its place. To go on "
                "all the same, pass --override-preflight."
            )
        warnings.append(f"{name}: {setup.problem.text}")
    return warnings


def _list_warnings(setup: ClassifierSetup) -> list[str]:
    warnings = list(filter(None, [setup.trial.adapter.caveat]))
    if setup.classes_without_label:
        classes = list_some([setup.readable_names[n] for n in setup.classes_without_label])
        warnings.append(f"It has no label for {classes}, so it gets all those images wrong.")
    return warnings


def _find_common_ways(setups: Sequence[ClassifierSetup], topic: str) -> list[str]:
    """Return the ways that remain for every model, the likeliest first."""
    remaining = [_list_remaining(setup, topic) for setup in setups if not _is_at_chance(setup)]
    lists = [names for names in remaining if names is not None]
    if not lists:
        lists = [list(setup.choices[topic]) for setup in setups if topic in setup.choices][:1]
    common = set.intersection(*map(set, lists)) if lists else set()
    ranked = sorted(common, key=lambda name: (sum(each.index(name) for each in lists), name))
    # A stated way only speaks for the same one in the other models. Their rivals remain.
    open_lists = [s.choices[topic] for s in setups if topic in s.choices and not _is_at_chance(s)]
    rivals = set.intersection(*map(set, open_lists)) if ranked and open_lists else set()
    return [*ranked, *sorted(rivals - common)]


def _list_remaining(setup: ClassifierSetup, topic: str) -> list[str] | None:
    """Return the ways that a model may take, or None if it has no say in the topic."""
    if topic in setup.choices:
        return list(setup.choices[topic])
    if topic == PREPROCESSING:
        return [name_preprocessing(setup.way.model_dump()) or "stated"]
    return None


def _is_at_chance(setup: ClassifierSetup) -> bool:
    return setup.problem is not None and setup.problem.kind == "chance"


def _is_order_found(setup: ClassifierSetup) -> bool:
    return len(setup.matching.orders) > 1 and not _is_at_chance(setup)


def _describe_difference(
    setups: Sequence[ClassifierSetup], names: Sequence[str], topic: str
) -> str:
    phrases = []
    for name, setup in zip(names, setups, strict=True):
        if topic in setup.choices:
            way = describe_way(topic, setup.choices[topic][0])
            phrases.append(f"{name} gets {way}, which nobody stated")
        else:
            phrases.append(f"{name} gets the {topic} that is stated for it")
    return "; ".join(phrases)
