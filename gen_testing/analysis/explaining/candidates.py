"""Choose and explain a run's candidates, and draw explanations."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gen_testing.analysis.explaining.image import MaskOptions, described, explain_image
from gen_testing.errors import writing_to
from gen_testing.images import Pixels, decode_data_uri
from gen_testing.runs import analyses
from gen_testing.runs.analyses import Explanation, Side
from gen_testing.runs.derived_files import is_our_id
from gen_testing.runs.run import Candidate, Run
from gen_testing.utils.class_names import UNMAPPED, class_name
from gen_testing.utils.pictures import contact_sheet
from gen_testing.utils.result import Picture
from gen_testing.validation.annotations import read_verdicts
from stylegan2_ada.atomic import write_atomically

if TYPE_CHECKING:
    from gen_testing.classifiers.classifier import Classifier

PICTURES = ("image", "heat", "minimal")
_MAX_ON_SHEET = 100


def choose_candidates(run: Run, ids: str | Sequence[str] | None, limit: int) -> list[Candidate]:
    """Return the named candidates, or else the likeliest faults, from each class in turn."""
    listed = run.named(ids) if ids else run.candidates
    candidates = list({each.id: each for each in listed if is_our_id(each.id)}.values())
    if ids:
        return candidates
    verdicts = read_verdicts(run)
    turns = Counter[tuple[int, int]]()
    places = {}
    for candidate in candidates:
        standing = _grade(candidate, verdicts.get(candidate.id))
        turns[standing, candidate.label] += 1
        places[candidate.id] = (standing, turns[standing, candidate.label], candidate.label)
    return sorted(candidates, key=lambda candidate: places[candidate.id])[:limit]


def _grade(candidate: Candidate, verdict: str | None) -> int:
    """Return 0 for a confirmed fault, and up to 3 for one that people rejected."""
    if verdict is not None:
        return 0 if verdict == "valid" else 3
    return 1 if candidate.is_estimated_valid else 2


def explain_pixels(
    name: str, image: Pixels, source: Pixels | None, classifier: "Classifier", settings: MaskOptions
) -> Explanation:
    def explain(pixels: Pixels) -> Side:
        side = described(explain_image(classifier.answer, pixels, settings), pixels)
        side.name = classifier.answer_names[side.label]
        if side.label >= len(classifier.names):
            side.label = UNMAPPED
        return side

    return Explanation(
        id=name,
        settings=settings._asdict(),
        source=None if source is None else explain(source),
        candidate=explain(image),
    )


def explain_candidate(
    candidate: Candidate, classifier: "Classifier", settings: MaskOptions, *, is_stored: bool
) -> Explanation:
    """Return the run's explanation if it has these settings, and otherwise a new one."""
    run = candidate.run
    path = analyses.place(run.path, Explanation, candidate.id)
    stored = analyses.read(path, Explanation)
    if stored is not None and stored.settings == settings._asdict():
        return stored
    source = run.pixels(candidate.source_key) if candidate.source_key else None
    image = run.pixels(candidate.image_key)
    explanation = explain_pixels(candidate.id, image, source, classifier, settings)
    if is_stored:
        analyses.write(path, explanation)
    return explanation


def list_sides(explanations: Sequence[Explanation]) -> list[Side]:
    return [side for each in explanations for side in (each.source, each.candidate) if side]


def list_pictures(explanations: Sequence[Explanation], names: Sequence[str]) -> Iterator[Picture]:
    for explanation in explanations:
        side = explanation.candidate
        title = f"{explanation.id} as {class_name(side.label, names, side.name)}"
        for key, caption in zip(PICTURES, (title, "heat", "minimal"), strict=True):
            yield Picture(decode_data_uri(getattr(side, key)), caption)


def write_sheet(path: Path, explanations: Sequence[Explanation], names: Sequence[str]) -> None:
    sides = list_sides(explanations[:_MAX_ON_SHEET])
    grid = np.array([[decode_data_uri(getattr(side, key)) for key in PICTURES] for side in sides])
    headings = [f"as {class_name(side.label, names, side.name)}" for side in sides]
    content = io.BytesIO()
    contact_sheet(grid, headings, list(PICTURES)).save(content, "PNG")
    with writing_to(path):
        write_atomically(path, content.getvalue())
