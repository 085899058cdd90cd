"""The study lead's galleries: the candidates by verdict, and their explanations."""

import html
import math
from collections.abc import Callable, Iterator
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import gradio as gr

from gen_testing.errors import InputError
from gen_testing.runs.agreements import FieldAgreement
from gen_testing.runs.analyses import Explanation, explained, place, read
from gen_testing.runs.run import Candidate, Run
from gen_testing.utils.formatting import quote_path
from gen_testing.utils.paths import shorten_path
from gen_testing.utils.pictures import choose_display, encode_picture
from gen_testing.utils.templating import render
from gen_testing.validation.panel.lead_view import MISSED, OUTCOMES, TEMPLATES, WAITING
from gen_testing.validation.progress import group_by_outcome, list_missed
from gen_testing.validation.queue import Queue
from gen_testing.validation.votes import format_answer

ANY = "any"
_CARDS = 30  # on one page


class Filters(NamedTuple):
    outcome: str = ANY
    label: int | str = ANY
    arm: str = ANY
    text: str = ""

    def has_text(self, *parts: str | None) -> bool:
        return self.text.strip().casefold() in "\n".join(filter(None, parts)).casefold()


class Gallery:
    """Each method returns HTML with its images inside, and the number of the page that it shows."""

    def __init__(self, queue: Queue, lock: Lock) -> None:
        self._annotations = queue.annotations
        self._origin = queue.origin
        self._lock = lock
        runs = queue.annotations.runs
        self._display = choose_display(runs[0].domain.shape, 140)
        self.are_arms_probes = all(
            len({arm.probe for arm in run.arms}) == len(run.arms) for run in runs
        )

    def list_arms(self) -> list[str]:
        runs = self._annotations.runs
        names = (self._name_arm(run, arm) for run in runs for arm in range(len(run.arms)))
        return list(dict.fromkeys(names))

    def show(self, page: int, *chosen: Any) -> tuple[str, int]:
        filters = Filters(*chosen)
        annotations = self._annotations
        with self._lock:
            annotations.refresh()
            groups = group_by_outcome(annotations, self._origin)
            if filters.outcome == MISSED:
                matching = list(self._match_missed(filters))
            else:
                matching = list(self._match_candidates(groups, filters))
            shown, paging = _paginate(matching, page)
            cards = [build() for build in shown]
            total = sum(1 for _ in annotations.candidates)
        for card in cards:  # without the lock, which validators wait for
            card["pictures"] = [encode_picture(pixels, side=280) for pixels in card["pictures"]]
        markup = render(
            TEMPLATES / "gallery.html",
            display=self._display,
            cards=cards,
            are_missed=filters.outcome == MISSED,
            is_verdict_alone=filters == Filters(filters.outcome),
            is_waiting=filters.outcome == WAITING,
            listed=sum(map(len, groups.values())),
            total=total,
            **paging,
        )
        return markup, paging["number"]

    def show_explanations(self, page: int) -> tuple[str, int]:
        folders = [run.path for run in self._annotations.runs]
        files = [place(f, Explanation, name) for f in folders for name in sorted(explained(f))]
        shown, paging = _paginate(files, page)
        try:
            cards = list(filter(None, (read(file, Explanation) for file in shown)))
        except InputError as error:
            raise gr.Error(html.escape(str(error)), print_exception=False) from error
        values = {"names": self._annotations.names, "display": self._display, "cards": cards}
        values["folder"] = quote_path(shorten_path(folders[0]))
        return render(TEMPLATES / "explanations.html", **values, **paging), paging["number"]

    def _match_candidates(
        self, groups: dict[str | None, list[Candidate]], filters: Filters
    ) -> Iterator[Callable[[], dict[str, Any]]]:
        for outcome in (*OUTCOMES, None):
            if filters.outcome in (ANY, outcome or WAITING):
                for candidate in groups[outcome]:
                    if self._matches(candidate, filters):
                        yield partial(self._build_card, candidate, outcome)

    def _matches(self, candidate: Candidate, filters: Filters) -> bool:
        if filters.label not in (ANY, candidate.label):
            return False
        if filters.arm not in (ANY, self._name_arm(candidate.run, candidate.arm)):
            return False
        return not filters.text or filters.has_text(
            self._annotations.names[candidate.label],
            self._name_prediction(candidate),
            _name_conditions(candidate),
            candidate.source_file,
            candidate.id,
        )

    def _match_missed(self, filters: Filters) -> Iterator[Callable[[], dict[str, Any]]]:
        names = self._annotations.names
        for run, agreement, seen in list_missed(self._annotations, self._origin):
            predicted = run.name_answer(agreement.predicted, agreement.image_key)
            has_text = filters.has_text(names[seen], predicted, agreement.id)
            if has_text and filters.label in (ANY, seen):
                yield partial(self._build_missed_card, run, agreement, names[seen], predicted)

    def _name_arm(self, run: Run, arm: int) -> str:
        return run.arms[arm].probe if self.are_arms_probes else run.arms[arm].name

    def _name_prediction(self, candidate: Candidate) -> str:
        """Name it as the validators' answers do."""
        answer = self._annotations.get_predicted_answer(candidate)
        other_label = None if answer is None else self._annotations.other_labels.get(answer)
        return other_label or candidate.predicted_name

    def _build_card(self, candidate: Candidate, outcome: str | None) -> dict[str, Any]:
        run = candidate.run
        keys = filter(None, (candidate.source_key, candidate.image_key))
        return {
            "id": candidate.id,
            "pictures": [run.pixels(key) for key in keys],
            "label": self._annotations.names[candidate.label],
            "predicted": self._name_prediction(candidate),
            "cause": _name_conditions(candidate) or self._name_arm(run, candidate.arm),
            "file": candidate.source_file,
            "outcome": outcome and OUTCOMES[outcome],
            **self._describe_answers(candidate.image_key),
        }

    def _build_missed_card(
        self, run: Run, agreement: FieldAgreement, label: str, predicted: str
    ) -> dict[str, Any]:
        return {
            "id": agreement.id,
            "pictures": [run.pixels(agreement.image_key)],
            "label": label,
            "predicted": predicted,
            "cause": "no candidate",
            "file": None,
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


def _name_conditions(candidate: Candidate) -> str:
    return " + ".join(name for name, _ in candidate.conditions)


def _paginate(items: list[Any], page: int) -> tuple[list[Any], dict[str, int]]:
    pages = max(math.ceil(len(items) / _CARDS), 1)
    number = min(max(page, 1), pages)
    paging = {"count": len(items), "number": number, "pages": pages}
    return items[(number - 1) * _CARDS : number * _CARDS], paging
