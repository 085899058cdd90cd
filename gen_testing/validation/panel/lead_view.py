"""What the study lead's page shows of the study's progress."""

import hashlib
import time
from pathlib import Path
from threading import Lock
from typing import Any

import gradio as gr

from gen_testing.utils.templating import render
from gen_testing.validation.panel.api import OtherStudyError
from gen_testing.validation.progress import group_by_outcome, list_missed, summarize_validators
from gen_testing.validation.queue import Queue

TEMPLATES = Path(__file__).with_name("assets")
WAITING = "waiting"
MISSED = "missed"
_IDLE_FACTOR = 20  # an update by itself takes at most this fraction of the validators' time
OUTCOMES = {
    "valid": "Valid",
    "disputed": "Disputed",
    "relabelled": "Relabelled",
    "classifier_right": "The classifier was right",
    "unrecognisable": "Nothing recognisable",
}


class LeadView:
    def __init__(self, queue: Queue, lock: Lock, study: str) -> None:
        self._study = study
        self._due = 0.0  # when the progress may next be measured without being asked for
        self._annotations = queue.annotations
        self._origin = queue.origin
        self._lock = lock
        self.headings = OUTCOMES | {WAITING: "No verdict yet"}
        if queue.origin == "person":
            self.headings["valid"] = "Faults"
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
            groups = group_by_outcome(annotations, self._origin)
            page = render(
                TEMPLATES / "progress.html",
                origin=self._origin,
                validators=annotations.validators,
                images=len(wanted),
                done=wanted.count(0),
                wanted=sum(wanted),
                counts={key or WAITING: len(group) for key, group in groups.items()},
                is_sample=annotations.is_sample,
                headings=self.headings,
                agreements=self._count_agreements(),
                records=records,
            )
        return page, [record["name"] for record in records]

    def _count_agreements(self) -> dict[str, int]:
        sampled = list(self._annotations.sampled_agreements)
        return {
            "sampled": len(sampled),
            "missed": len(list_missed(self._annotations, self._origin)),
        }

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
