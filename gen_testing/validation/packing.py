"""`votes pack`: blind images and a page, for judging without the panel."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gen_testing.errors import InputError, writing_to
from gen_testing.runs.votes import Item
from gen_testing.utils.paths import PathLike, as_path
from gen_testing.utils.pictures import SMALL_SIDE, choose_display
from gen_testing.utils.templating import render
from gen_testing.utils.text_files import csv_bytes, escape_formula
from gen_testing.validation.annotations import Annotations, open_annotations
from gen_testing.validation.questions import Question, Questions
from gen_testing.validation.queue import CHECK_EVERY
from gen_testing.validation.screen import content
from gen_testing.validation.study_setup import prepare_judging
from gen_testing.validation.votes import NONE, UNSURE, format_answer


def pack(
    runs: Sequence[PathLike],
    out: PathLike,
    *,
    validators: int | None,
    sample: int | None,
    only_open: bool,
    with_checks: bool,
    origin: str,
) -> dict[str, int]:
    """Write the images under blind ids, a page to answer on, and a table to fill in instead."""
    folder = as_path(out)
    with writing_to(folder):
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty, and may hold answers. Use another --out.")
    with open_annotations(runs) as annotations:
        prepare_judging(annotations, validators, sample)
        items = [
            Item(image)
            for image in annotations.asked
            if not only_open or annotations.count_wanted(image, origin)
        ]
        if not items:
            raise InputError("No image needs another answer. Leave out --open to pack them all.")
        questions = Questions(annotations)
        if with_checks:
            checks = [Item(image, 0) for image in questions.examples.checks]
            checks.sort(key=lambda item: item.blind_id)
            items += checks[: len(items) // (CHECK_EVERY - 1) + 1]
        items.sort(key=lambda item: item.blind_id)  # so that the order reveals nothing
        asked = {item.blind_id: questions.ask(item) for item in items}
        with writing_to(folder):
            (folder / "images").mkdir(parents=True, exist_ok=True)
            for item in items:
                (folder / _name_file(item.blind_id)).write_bytes(annotations.read_png(item))
            page = _render_page(annotations, questions, asked)
            (folder / "index.html").write_text(page, encoding="utf-8")
            (folder / "answers.csv").write_bytes(_build_sheet(annotations, asked))
        return {"images": len(items), "is_sample": annotations.is_sample}


def _name_file(blind_id: str) -> str:
    return f"images/{blind_id}.png"


def _list_offered(question: Question, names: Sequence[str]) -> list[str]:
    """Return the names on a short list, or else those of the labels that follow the classes."""
    labels = question.options or question.other_labels
    return [question.other_labels.get(label) or names[label] for label in labels]


def _build_sheet(annotations: Annotations, asked: dict[str, Question]) -> bytes:
    columns = ["id", "validator", "answer", "file"]
    has_short_lists = any(question.options for question in asked.values())
    if has_short_lists or annotations.other_labels:
        columns.append("offered")
    if has_short_lists:
        columns.append("short_list")
    rows = []
    for blind_id, question in asked.items():
        offered = _list_offered(question, annotations.names)
        if not question.options:
            offered = [*annotations.names, *offered]
        row = {
            "id": blind_id,
            "file": _name_file(blind_id),
            "short_list": " ".join(map(str, question.options or ())),
            "offered": ", ".join(offered),
        }
        rows.append([row.get(column, "") for column in columns])
    return csv_bytes(columns, rows)


def _build_page_data(
    annotations: Annotations, questions: Questions, asked: dict[str, Question]
) -> dict[str, Any]:
    """Return what pack.js reads."""
    names = annotations.names
    cells = {answer: format_answer(answer, names) for answer in (*range(len(names)), UNSURE, NONE)}
    pictures: dict[int, str | None] = {}
    items = []
    for blind_id, question in asked.items():
        cells |= question.other_labels
        options = question.options or ()
        shown = questions.examples.get_pictures(options)
        if any(shown):
            pictures.update(zip(options, shown, strict=True))
        items.append(
            {
                "id": blind_id,
                "file": _name_file(blind_id),
                "options": question.options,
                "other_labels": content.list_other_labels(question),
                "has_pictures": any(shown),
            }
        )
    lists = [(blind_id, question.options) for blind_id, question in asked.items()]
    storage_key = hashlib.sha256(ascii((lists, cells)).encode()).hexdigest()  # in the browser
    return content.describe_study(annotations, questions) | {
        "key": storage_key,
        "cells": {answer: escape_formula(name) for answer, name in cells.items()},
        "pictures": pictures,
        "items": items,
    }


def _render_page(annotations: Annotations, questions: Questions, asked: dict[str, Question]) -> str:
    shape = annotations.runs[0].domain.shape
    return render(
        Path(__file__).with_name("pack") / "index.html",
        files={blind_id: _name_file(blind_id) for blind_id in asked},
        has_short_lists=questions.has_short_lists,
        offered={
            key: _list_offered(question, annotations.names) for key, question in asked.items()
        },
        data=_build_page_data(annotations, questions, asked),
        screen=content.render_screen(closing="Press “Save answers”, and send the file back."),
        style=content.STYLE.read_text(encoding="utf-8"),
        script=content.read_script(),
        row=choose_display(shape, 192 if max(shape[:2]) <= SMALL_SIDE else 320),
    )
