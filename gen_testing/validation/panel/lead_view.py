"""What the study lead's page shows: the progress, and the galleries."""

import hashlib
import html
import math
import time
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import gradio as gr

from gen_testing.errors import InputError
from gen_testing.runs.agreements import FieldAgreement
from gen_testing.runs.analyses import Explanation, explained, place, read
from gen_testing.runs.run import Candidate, Run
from gen_testing.utils.class_names import class_name
from gen_testing.utils.pictures import choose_display, encode_picture
from gen_testing.utils.templating import render
from gen_testing.validation.panel.api import OtherStudyError
from gen_testing.validation.progress import group_by_outcome, summarize_validators
from gen_testing.validation.queue import Queue
from gen_testing.validation.votes import format_answer

TEMPLATES = Path(__file__).with_name("assets")
ANY = "any"
WAITING = "waiting"
MISSED = "missed"
_CARDS = 30  # on one page of a gallery
_IDLE_FACTOR = 20  # an update by itself takes at most this fraction of the validators' time
_OUTCOMES = {
    "valid": "Valid",
    "disputed": "Disputed",
    "relabelled": "Relabelled",
    "classifier_right": "The classifier was right",
    "unrecognisable": "Nothing recognisable",
}


class LeadView:
    """Every event returns HTML with its images inside, so the server hands out no file."""

    def __init__(self, queue: Queue, lock: Lock, study: str) -> None:
        self._study = study
        self._due = 0.0  # when the progress may next be measured without being asked for
        self._annotations = queue.annotations
        self._origin = queue.origin
        self._lock = lock
        self._display = choose_display(queue.annotations.runs[0].domain.shape, 112)
        self.headings = _OUTCOMES | ({"valid": "Faults"} if queue.origin == "person" else {})
        self._latest: tuple[str, list[str]] = "", []

    def progress(self, shown: str, *, is_automatic: bool = False) -> list[Any]:
        """Return the page, the validators and a new `shown`, which tells what the browser has."""
        if not is_automatic or time.monotonic() >= self._due:
            began = time.monotonic()
            self._latest = self._measure_progress()
            self._due = began + _IDLE_FACTOR * (time.monotonic() - began)
        page, names = self._latest
        hashes = [hashlib.sha256(ascii(part).encode()).hexdigest()[:12] for part in self._latest]
        updates = page, gr.update(choices=names)
        changed = (gr.skip() if key in shown else u for key, u in zip(hashes, updates, strict=True))
        return [*changed, " ".join(hashes)]

    def _measure_progress(self) -> tuple[str, list[str]]:
        with self._lock:
            annotations = self._annotations
            annotations.refresh()
            wanted = [annotations.count_wanted(image, self._origin) for image in annotations.asked]
            records = summarize_validators([annotations], self._origin)
            page = render(
                TEMPLATES / "progress.html",
                origin=self._origin,
                validators=annotations.validators,
                images=len(wanted),
                done=wanted.count(0),
                wanted=sum(wanted),
                outcomes=group_by_outcome(annotations, self._origin),
                headings=self.headings,
                agreements=self._count_agreements(),
                records=records,
            )
        return page, [record["name"] for record in records]

    def _count_agreements(self) -> dict[str, int]:
        sampled = list(self._annotations.sampled_agreements)
        return {"sampled": len(sampled), "missed": len(self._list_missed())}

    def _list_missed(self) -> list[tuple[Run, FieldAgreement, int]]:
        """Return the agreements in which a majority sees another class, each with that class."""
        annotations = self._annotations
        missed = []
        for run in annotations.runs:
            for agreement in annotations.get_agreements(run):
                label = annotations.get_missed_class(agreement, self._origin)
                if label is not None:
                    missed.append((run, agreement, label))
        return missed

    def set_excluded(self, excluded: bool, name: str | None, study: str) -> list[Any]:
        if study != self._study:
            raise gr.Error(str(OtherStudyError()), print_exception=False)
        with self._lock, self._annotations.writing():
            who = " ".join((name or "").split()).casefold()
            if any(vote.who == who for vote in self._annotations.iter_votes()):
                self._annotations.mark_excluded([who], excluded)
            else:
                gr.Warning("Choose a validator who has answered.")
        return self.progress("")

    def gallery(self, page: int, outcome: str, label: int | str, arm: str) -> str:
        with self._lock:
            self._annotations.refresh()
            groups = group_by_outcome(self._annotations, self._origin)
            matching = [
                partial(self._build_card, candidate, key)
                for key in (*self.headings, None)
                for candidate in groups[key]
                if outcome in (ANY, key or WAITING)
                and label in (ANY, candidate.label)
                and arm in (ANY, candidate.run.arms[candidate.arm].name)
            ]
            if outcome == MISSED:
                matching = [
                    partial(self._build_missed_card, run, agreement, seen)
                    for run, agreement, seen in self._list_missed()
                    if label in (ANY, seen)
                ]
            shown, paging = _paginate(matching, page)
            cards = [build() for build in shown]
        for card in cards:  # without the lock, which validators wait for
            card["pictures"] = [encode_picture(pixels, side=224) for pixels in card["pictures"]]
        values = {"display": self._display, "cards": cards, "are_missed": outcome == MISSED}
        return render(TEMPLATES / "gallery.html", **values, **paging)

    def explanations(self, page: int) -> str:
        folders = [run.path for run in self._annotations.runs]
        files = [place(f, Explanation, name) for f in folders for name in sorted(explained(f))]
        shown, paging = _paginate(files, page)
        try:
            cards = list(filter(None, (read(file, Explanation) for file in shown)))
        except InputError as error:
            raise gr.Error(html.escape(str(error)), print_exception=False) from error
        values = {"names": self._annotations.names, "display": self._display, "cards": cards}
        return render(TEMPLATES / "explanations.html", **values, **paging)

    def _build_card(self, candidate: Candidate, outcome: str | None) -> dict[str, Any]:
        annotations = self._annotations
        names = annotations.names
        run = candidate.run
        predicted = annotations.get_predicted_answer(candidate)
        other_label = None if predicted is None else annotations.other_labels.get(predicted)
        return {
            "id": candidate.id,
            "arm": run.arms[candidate.arm].name,
            "pictures": [
                run.pixels(key) for key in (candidate.source_key, candidate.image_key) if key
            ],
            "label": names[candidate.label],
            "predicted": other_label or class_name(candidate.predicted, names),
            "conditions": " + ".join(name for name, _ in candidate.recipe.conditions),
            "outcome": outcome and _OUTCOMES[outcome],
            **self._describe_answers(candidate.image_key),
        }

    def _build_missed_card(self, run: Run, agreement: FieldAgreement, label: int) -> dict[str, Any]:
        names = self._annotations.names
        return {
            "id": agreement.id,
            "arm": "no candidate",
            "pictures": [run.pixels(agreement.image_key)],
            "label": names[label],
            "predicted": class_name(agreement.predicted, names),
            "conditions": None,
            "outcome": None,
            **self._describe_answers(agreement.image_key),
        }

    def _describe_answers(self, image: str) -> dict[str, Any]:
        annotations = self._annotations
        return {
            "answers": [
                (
                    vote.validator,
                    format_answer(vote.answer or 0, annotations.names, vote.other_label),
                )
                for vote in annotations.get_counted_votes(image, self._origin)
            ],
            "waiting": annotations.count_wanted(image, self._origin) > 0,
        }


def _paginate(items: list[Any], page: int) -> tuple[list[Any], dict[str, int]]:
    pages = max(math.ceil(len(items) / _CARDS), 1)
    number = min(max(page, 1), pages)
    paging = {"count": len(items), "number": number, "pages": pages}
    return items[(number - 1) * _CARDS : number * _CARDS], paging
