"""Choose the candidates that an export takes from its runs."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from gen_testing.errors import InputError
from gen_testing.probes.field import FIELD_PROBE
from gen_testing.runs.kinds import KINDS
from gen_testing.runs.run import Candidate, Run
from gen_testing.sources.photos import FAMILY
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.suites.field_photos import FieldLabels, Labelled
from gen_testing.suites.manifest import Case, Manifest, Origin
from gen_testing.validation.annotations import Annotations


def select_cases(
    annotations: Annotations,
    fields: Sequence[FieldLabels],
    suite: Manifest,
    include: str,
    relabelled: bool,
    min_stability: float,
) -> dict[str, Case]:
    """Return the first case of each image, by its key. The last arguments are those of `export`.

    Only people's votes count, and the referee only where they have given no verdict.
    """
    wanted: set[str | None] = {"valid"}
    if relabelled:
        wanted.add("relabelled")
    if include == "all":
        wanted |= {"relabelled", "disputed", None}

    cases = []
    for field in fields:
        by_number = {each.photo.seed: each for each in field.usable.values()}
        for candidate in field.run.iter_with_recipes():
            verdict = annotations.get_verdict(candidate)
            origin = _find_origin(candidate, verdict, by_number.get(candidate.number))
            is_firm = origin in ("people", "labels") and candidate.number in by_number
            is_estimated = origin == "referee" and include == "estimated"
            if verdict == "classifier_right" or not (verdict in wanted or is_firm or is_estimated):
                continue
            majority = annotations.get_majority(candidate.image_key)
            label = candidate.label if majority is None else majority
            if label < len(suite.class_names):  # and not a model's label outside the classes
                cases.append(_to_case(candidate, label, origin, suite))
        if not min_stability:  # which is measured only for candidates
            cases += _iter_missed(annotations, field.run, suite)

    selected: dict[str, Case] = {}
    for case in _keep_stable(cases, min_stability):
        selected.setdefault(case.image, case)
    return selected


def _find_origin(candidate: Candidate, verdict: str | None, photo: Labelled | None) -> Origin:
    """Say where a candidate's label is from. `photo` is the field photo that it is, if any."""
    if verdict not in (None, "disputed"):
        return "people"
    if photo and photo.origin != "referee":
        return photo.origin
    return "referee" if verdict is None and candidate.is_estimated_valid else "unchecked"


def _to_case(candidate: Candidate, label: int, origin: Origin, suite: Manifest) -> Case:
    run = candidate.run
    values = {
        "id": candidate.id,
        "origin": origin,
        "relabelled": label != candidate.label,
        "predicted": candidate.predicted,
        "model_label": candidate.model_label,
        "image": candidate.image_key,
        "arm": run.arms[candidate.arm].name,
        "stability": candidate.stability,
    }
    return _complete_case(values, label, candidate.recipe, run, suite)


def _iter_missed(annotations: Annotations, run: Run, suite: Manifest) -> Iterator[Case]:
    """Yield the field photos that are no candidates, but that people find misread."""
    for agreement in annotations.get_agreements(run):
        label = annotations.get_missed_class(agreement)
        if label is None:
            continue
        values = {
            "id": agreement.id,
            "origin": "people",
            "predicted": agreement.predicted,
            "image": agreement.image_key,
            "arm": next(arm.name for arm in run.arms if arm.probe == FIELD_PROBE),
        }
        recipe = Recipe(Seed(label, agreement.number), family=FAMILY, photo=agreement.image_key)
        yield _complete_case(values, label, recipe, run, suite)


def _complete_case(
    values: dict[str, object], label: int, recipe: Recipe, run: Run, suite: Manifest
) -> Case:
    more = {
        "file": f"{suite.get_class_folder(label)}/{values['id']}.png",
        "class": label,
        "recipe": json.loads(recipe.to_json()),
        "generator_sha256": run.models["generator"]["sha256"],
        "classifier_sha256": run.models["classifier"]["sha256"],
    }
    return Case.model_validate(values | more)


def list_majorities(annotations: Annotations, suite: Manifest) -> dict[str, int | None]:
    """Return people's majority on each image of the runs that the export decides about.

    An agreement may be a fault of an earlier model. It stays, unless people give it another label.
    """
    labels = {case.image: case.label for case in suite.images}
    images = [candidate.image_key for candidate in annotations.candidates]
    for agreement in annotations.agreements:
        majority = annotations.get_majority(agreement.image_key)
        if majority not in (None, labels.get(agreement.image_key)):
            images.append(agreement.image_key)
    return {image: annotations.get_majority(image) for image in images}


def _keep_stable(cases: list[Case], least: float) -> list[Case]:
    if not least or not cases:
        return cases
    stabilities = [case.stability for case in cases if case.stability is not None]
    if len(stabilities) < len(cases):
        raise InputError(
            "These candidates have no stability yet, as an older release found them. Measure it "
            "by resuming the run with --out RUN alone, or leave out --min-stability."
        )
    if max(stabilities) < least:
        raise InputError(
            f"There is nothing to export: the highest stability is {max(stabilities):.2f}. Lower "
            "--min-stability."
        )
    return [case for case, stability in zip(cases, stabilities, strict=True) if stability >= least]


def explain_empty_selection(
    annotations: Annotations, fields: Sequence[FieldLabels], include: str
) -> str:
    """Return a message that says why `select_cases` gave nothing, and what to do."""
    verdicts = Counter(map(annotations.get_verdict, annotations.candidates))
    doubt = next((field.doubt for field in fields if field.doubt), None)
    if doubt and not any(field.has_answers for field in fields):
        return (
            f"There is nothing to export, since nobody has labelled the field photos. {doubt} Have "
            "two people judge them with `gen-testing annotate RUN --sample 200`."
        )
    if not verdicts and any(field.photos for field in fields):
        return "There is nothing to export: no field photo is known to be misread."
    if not verdicts:
        return "There is nothing to export: there is no candidate yet. Extend the run first."
    if include == "estimated" and verdicts[None]:
        are_scans = all(KINDS[run.settings.workload].command == "scan" for run in annotations.runs)
        if any(run.has_referee for run in annotations.runs):
            guided = "Search more seeds, or try --probe guided with a new --out."
            return (
                "There is nothing to export: the referee accepts no candidate that people have "
                f"not judged. {'Scan more photos.' if are_scans else guided}"
            )
        if are_scans:
            return "No referee has checked the finds. Use --include valid or all."
        return (
            "No candidate has a referee's estimate. Add those with `gen-testing generate --out RUN "
            "--referee FILE`, or use --include valid or all."
        )
    if verdicts[None] < verdicts.total():
        counts = ", ".join(
            f"{count:,} {(verdict or 'not judged').replace('_', ' ')}"
            for verdict, count in verdicts.items()
        )
        more = " To add the relabelled ones, pass --relabelled." if verdicts["relabelled"] else ""
        return (
            f"There is nothing to export: people confirmed no candidate ({counts}). Judge or "
            f"search on.{more}"
        )
    others = sorted({vote.origin for vote in annotations.iter_votes()} - {"person"})
    uncounted = f" Votes of origin {' or '.join(others)} do not count." if others else ""
    return (
        f"There is nothing to export: people have not judged the {verdicts.total():,} candidates."
        f"{uncounted} Have two people judge them with `gen-testing annotate`, or pass --include "
        "estimated for those that the referee accepts, or --include all."
    )
