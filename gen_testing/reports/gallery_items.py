"""Fill the report's gallery with every candidate or, past its size limit, with a sample."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from gen_testing.reports.counts import CountedRun
from gen_testing.reports.gallery import ORIGINS, Gallery, Item, RunCards
from gen_testing.reports.sections.base import RunReport
from gen_testing.reports.verdicts import OUTCOME_NAMES, Verdicts
from gen_testing.runs.run import Candidate
from gen_testing.utils.pictures import SMALL_SIDE

_FILTERS = {
    "run": "Run",
    "origin": "Kind",
    "weakness": "Weakness",
    "class": "Class",
    "predicted": "Read as",
    "condition": "Condition",
    "probe": "Probe",
    "arm": "Arm",
    "verdict": "Verdict",
    "stability": "Stability",
    "explained": "Explanation",
}
_STABILITIES = (
    (0.8, "lasting", "0.8 or more"),
    (0.4, "partial", "0.4 to 0.8"),
    (0, "low", "under 0.4"),
)
_JUDGES = {"person": "people", "model": "model-labelled", "simulated": "simulated"}
# For an estimate of the gallery's size.
_ITEM_BYTES = 700
_SAMPLED = 50


class Filled(NamedTuple):
    gallery: Gallery
    shown: int  # candidates
    is_compressed: bool


def fill_gallery(reports: Sequence[RunReport], verdicts: Verdicts) -> Filled:
    gallery = Gallery(_FILTERS)
    is_exact = gallery.has_room(sum(_estimate_bytes(report.run) for report in reports))
    cards = {report: RunCards(gallery, report.run, is_exact=is_exact) for report in reports}
    groups = defaultdict(list)
    for report in reports:
        for section in report.sections:
            section.add_cards(cards[report])
        first = report.list_first_finds(report.run.search_candidates)
        cards[report].linked.update(find.id for find in first)
        for item in cards[report].errors.values():
            gallery.add(item)
        for candidate in report.run.candidates:
            groups[report, candidate.arm, candidate.label].append((candidate, report))
    extras = len(gallery.items)

    # Arms and classes take turns. What is valid, and then what the page links to, goes first.
    turns = list(filter(None, chain.from_iterable(zip_longest(*groups.values()))))
    linked = {name for own in cards.values() for name in own.linked}
    turns.sort(key=lambda turn: (not verdicts.is_valid(turn[0]), turn[0].id not in linked))
    for candidate, report in turns:
        if gallery.is_full:
            gallery.is_sample = True
            break
        gallery.add(_make_card(candidate, report, cards[report]))
    gallery.items.sort(key=lambda item: list(ORIGINS).index(item.origin))

    is_small = any(max(own.shape) <= SMALL_SIDE for own in cards.values())
    is_large = any(report.source.has_large_images for report in reports)
    return Filled(gallery, len(gallery.items) - extras, is_large or (is_small and not is_exact))


def _estimate_bytes(run: CountedRun) -> float:
    """Estimate the size of the run's candidates with exact pictures."""
    if not run.candidates:
        return 0
    sampled = run.candidates[:: max(len(run.candidates) // _SAMPLED, 1)]
    keys = (key for c in sampled for key in {c.image_key, c.source_key, c.inner_key} if key)
    mean = sum(len(run.png(key)) for key in keys) * 4 / 3 / len(sampled)
    return len(run.candidates) * (mean + _ITEM_BYTES)


def _make_card(candidate: Candidate, report: RunReport, cards: RunCards) -> Item:
    run = report.run
    gallery = cards.gallery
    name = run.class_names[candidate.label]
    predicted = candidate.predicted_name
    captions = {candidate.source_key: f"source: {name}"}
    if cards.is_exact and not report.source.has_large_images:
        captions.setdefault(candidate.inner_key, "last correct")
    pictures = [(cards.add_picture(key), text) for key, text in captions.items() if key]
    pictures.append((cards.add_picture(candidate.image_key), f"read as {predicted}"))

    conditions = [condition for condition, _ in candidate.conditions]
    verdict = _describe_verdict(candidate, report)
    tags = [
        *cards.tag_classes(candidate.label, predicted),
        *cards.tags[candidate.id],
        *(gallery.tag("condition", condition, order=condition) for condition in conditions),
        gallery.tag("probe", candidate.probe),
        gallery.tag("verdict", *verdict, order=verdict[0] != "valid"),
    ]
    if len(run.arms) > len(run.settings.probe_specs):
        tags.append(gallery.tag("arm", run.arms[candidate.arm].name, order=candidate.arm))
    if candidate.stability is not None:
        least, value, text = next(row for row in _STABILITIES if candidate.stability >= row[0])
        tags.append(gallery.tag("stability", value, text, -least))

    item = Item(
        id=candidate.id,
        title=(name, predicted),
        shape=cards.shape,
        pictures=pictures,
        tags=tags,
        badge=verdict,
        bars=[
            (predicted, round(candidate.confidence, 4)),
            (name, round(candidate.class_probability, 4)),
        ],
        facts=list(_list_facts(candidate, report)),
        subtitle=" + ".join(conditions),
        origin="search",
    )
    for section in report.sections:
        section.extend_card(cards, item)
    return item


def _describe_verdict(candidate: Candidate, report: RunReport) -> tuple[str, str]:
    """Return the CSS class and the text of a candidate's badge."""
    verdicts = report.verdicts
    outcome = verdicts.get(candidate)
    if outcome and verdicts.origin:
        return outcome, f"{OUTCOME_NAMES[outcome]} ({_JUDGES[verdicts.origin]})"
    return report.source.describe_unjudged(candidate)


def _list_facts(candidate: Candidate, report: RunReport) -> Iterator[tuple[str, str]]:
    yield "Changed", "; ".join(report.source.list_changes(candidate)) or "nothing: it was drawn so"
    yield "Source", report.source.describe_origin(candidate)
    yield "Found by", report.run.arms[candidate.arm].name
    measures = {
        "Stability": candidate.stability,
        "Referee's score": candidate.score,
        "SSIM": candidate.ssim,
    }
    yield from ((name, f"{value:.2f}") for name, value in measures.items() if value is not None)
