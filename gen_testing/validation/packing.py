"""`votes pack`: blind images and a sheet, for judging without the panel."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from gen_testing.errors import InputError, writing_to
from gen_testing.images import data_uri
from gen_testing.store.votes import Item
from gen_testing.utils.contact_sheet import display_size
from gen_testing.utils.paths import PathLike, as_path
from gen_testing.utils.templating import render
from gen_testing.utils.text_files import csv_bytes
from gen_testing.validation.annotations import Annotations, open_annotations
from gen_testing.validation.queue import CHECK_EVERY
from gen_testing.validation.study_setup import prepare_judging

_SHOWN_PIXELS, _EXAMPLE_PIXELS = 140, 84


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
    """Write the images under blind ids, a sheet to fill in and a page to look at."""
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

    store = annotations.runs[0].store
    size = max(store.domain().shape[:2])
    examples: dict[int, list[str]] = defaultdict(list)
    for label, png in store.examples("example"):
        examples[label].append(data_uri(png))
    page = render(
        Path(__file__).with_name("pack.html"),
        files=files,
        names=annotations.names,
        examples=examples,
        example_side=min(display_size(size, _EXAMPLE_PIXELS), _SHOWN_PIXELS),
        side=display_size(size, _SHOWN_PIXELS),
    )
    (folder / "index.html").write_text(page, encoding="utf-8")
    rows = ((name, "", "", file) for name, file in files.items())
    (folder / "answers.csv").write_bytes(csv_bytes(("id", "validator", "answer", "file"), rows))
