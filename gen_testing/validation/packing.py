"""`votes pack`: blind images and a page, for judging without the panel."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from gen_testing.errors import InputError, writing_to
from gen_testing.images import decode_png
from gen_testing.store.votes import Item
from gen_testing.utils.paths import PathLike, as_path
from gen_testing.utils.pictures import SMALL_SIDE, choose_display, encode_picture
from gen_testing.utils.templating import render
from gen_testing.utils.text_files import csv_bytes, escape_formula
from gen_testing.validation.annotations import Annotations, open_annotations
from gen_testing.validation.queue import CHECK_EVERY
from gen_testing.validation.short_lists import EXAMPLE_PIXELS, MAX_FULL_LIST, ShortLists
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
    """Write the images under blind ids, a page to answer on, and a sheet in its place."""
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
        if with_checks:
            checks = sorted(
                (Item(image, 0) for image in annotations.checks), key=lambda i: i.blind_id
            )
            items += checks[: len(items) // (CHECK_EVERY - 1) + 1]
        with writing_to(folder):
            _write_pack(annotations, {item.blind_id: item for item in items}, folder)
        return {"images": len(items), "is_sample": annotations.is_sample}


def _write_pack(annotations: Annotations, items: dict[str, Item], folder: Path) -> None:
    files = {name: f"images/{name}.png" for name in sorted(items)}  # the order tells nothing
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for name, file in files.items():
        (folder / file).write_bytes(annotations.read_png(items[name]))

    store, names = annotations.runs[0].store, annotations.names
    lists = ShortLists(annotations) if len(names) > MAX_FULL_LIST else None
    options = {name: lists.choose(item) for name, item in items.items()} if lists else {}
    examples: dict[int, list[str]] = defaultdict(list)
    for label, png in [] if lists else store.examples("example"):
        examples[label].append(encode_picture(decode_png(png), side=EXAMPLE_PIXELS))
    shown = {name: lists.get_pictures(labels) for name, labels in options.items() if lists}
    data = {
        "key": hashlib.sha256(repr((sorted(files), sorted(options.items()))).encode()).hexdigest(),
        "names": names,
        # What the CSV gets for each answer. The two that are no class count from the end.
        "cells": [
            escape_formula(format_answer(n, names)) for n in (*range(len(names)), UNSURE, NONE)
        ],
        "pictures": {
            n: uri
            for name in shown
            for n, uri in zip(options[name], shown[name], strict=True)
            if uri
        },
        "items": [
            {
                "id": name,
                "file": file,
                "options": options.get(name),
                "has_examples": any(shown.get(name, ())),
            }
            for name, file in files.items()
        ],
    }
    shape = store.domain().shape
    page = render(
        Path(__file__).with_name("pack") / "index.html",
        files=files,
        names=names,
        short_lists=options,
        examples=examples,
        data=data,
        example=choose_display(shape, 96),
        display=choose_display(shape, 224 if max(shape[:2]) <= SMALL_SIDE else 448),
    )
    (folder / "index.html").write_text(page, encoding="utf-8")
    columns = ("id", "validator", "answer", "file", "short_list")[: 5 if lists else 4]
    rows = ((n, "", "", file, " ".join(map(str, options.get(n, ())))) for n, file in files.items())
    (folder / "answers.csv").write_bytes(csv_bytes(columns, (r[: len(columns)] for r in rows)))
