"""Say how many images a comparison used, and what would tell more."""

from collections.abc import Sequence

from gen_testing.analysis.comparing.differences import UNDECIDED, Json, is_open_only_by_feeding
from gen_testing.utils.formatting import format_count
from gen_testing.workloads.answers import Answers, AnswerSet

_LARGER = 4  # times as many images halve an interval


def _list_sets(answers: Answers) -> list[AnswerSet]:
    sets = answers.sets | ({"field": answers.field.photos} if answers.field else {})
    return list(sets.values())


def count_used(answers: Answers) -> int:
    return sum(each.taken for each in _list_sets(answers))


def count_available(answers: Answers) -> int:
    """Return the number of images that it takes if it cannot tell."""
    return sum(each.planned or each.taken for each in _list_sets(answers))


def describe_sample(answers: Answers) -> str:
    if not answers.is_on_photos:
        return _describe_generated(answers)
    photos = answers.scored_set if answers.field else answers.sets["untouched"]
    used = len(photos.files)
    noun = "field photo" if answers.field else "photo"
    text = f"It used {_format_part(used, answers.available, noun)}"
    changed = answers.scored_set
    if answers.field:
        text += f", and the models give different answers on {photos.differ.sum():,}"
    elif count_used(answers) < count_available(answers):
        which = "each" if len(changed.files) == used else f"{len(changed.files):,} of them"
        conditions = format_count(changed.taken // len(changed.files), "condition")
        images = _format_part(count_used(answers), count_available(answers), "image")
        text += f", and put {which} under {conditions}. That is {images}"
    units = len(set(photos.samples[0].units.tolist()))
    if units < used:
        text += f". With duplicates and bursts as one, the photos count as {units:,}"
    return f"{text}."


def _describe_generated(answers: Answers) -> str:
    stress = answers.scored_set
    drawn = _format_part(stress.taken, stress.planned, "image")
    kept = len(stress.samples[0])
    text = f"It drew {drawn}, and used the {kept:,} whose class the referee is sure of."
    real = answers.sets.get("real")
    if real:
        text += f" It used {_format_part(real.taken, real.planned, 'real image')}."
    if answers.has_free_draws:
        text += " Some of the errors are the referee's, which labelled images as --data avoid."
    return text


def _format_part(used: int, total: int | None, noun: str) -> str:
    if total is None or used >= total:
        return f"all {format_count(used, noun)}"
    return f"{used:,} of {format_count(total, noun)}"


def suggest_next_step(
    pairs: Sequence[Json], answers: Answers, max_loss: float | None
) -> str | None:
    """Return None only for a clear verdict on all the images."""
    if not answers.has_verdict:
        return (
            "With a label for every field photo, no referee is needed: put a random sample of them "
            "into class folders, and pass those as --field."
        )
    if max_loss is not None and any(_is_loss_open(pair, max_loss) for pair in pairs):
        return _suggest_more_evidence(answers)
    outcomes = {pair["outcome"] for pair in pairs}
    if UNDECIDED in outcomes and max_loss is None:
        gate = "To pass a model only where a loss is ruled out, use --max-loss."
        return f"{_suggest_more_evidence(answers)} {gate}"
    if UNDECIDED in outcomes:
        return _suggest_more_evidence(answers)
    if "mixed" in outcomes:
        return (
            "More images would not decide it, since each model is better at something. Choose by "
            "what matters where it is used, or compare on photos from there with --field."
        )
    if count_used(answers) < count_available(answers):
        limit = answers.available or max(each.planned or 0 for each in _list_sets(answers))
        return (
            "It stopped as soon as it could tell. For narrower intervals, and to find more "
            f"weaknesses, pass --limit {limit}."
        )
    return None


def _is_loss_open(pair: Json, max_loss: float) -> bool:
    """Return whether a larger loss against the baseline is neither ruled out nor shown."""
    if pair["first"] != 0 or pair["lost_classes"]:
        return False
    least = max(each["difference_interval"][0] for each in pair["sets"].values())
    return bool(least <= max_loss / 100 < pair["possible_loss"])


def _suggest_more_evidence(answers: Answers) -> str:
    scored = answers.scored_set
    if is_open_only_by_feeding(answers):
        return (
            "It depends on how the models are fed. State that with --preprocess and --fit, and the "
            "filter as classifier.interpolation in a config."
        )
    if scored.refereed:
        return (
            "Labels for the field photos may decide it, since the referee's errors then drop out."
        )
    if not answers.is_on_photos:
        return f"More images may decide it: pass --limit {_LARGER * scored.taken}."
    photos = scored if answers.field else answers.sets["untouched"]
    units = photos.samples[0].units
    if len(photos.files) < (answers.available or 0):
        return "Without --limit it takes photos until it can tell."
    if 2 * len(set(units.tolist())) < len(units):
        return (
            "Photos of more scenes may decide it. If these only look alike, and were taken "
            "independently, pass --duplicates identical."
        )
    return f"More photos may decide it: {_LARGER * len(photos.files):,} would halve the intervals."
