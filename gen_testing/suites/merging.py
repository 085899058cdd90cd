"""What an export does to the images that a suite holds already."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gen_testing.suites.manifest import FIRMNESS, Case, Manifest
from gen_testing.utils.formatting import format_count, printable_line
from gen_testing.validation.votes import NONE

_REASONS = {
    "unrecognisable": "people recognised no class",
    "other_class": "people saw another class",
    "not_included": "this export's --include or --min-stability leaves them out",
    "contradicted": "people have contradicted the referee that labelled them",
    "replaced": "these runs give another class, and neither label is from people",
}


@dataclass
class Merge:
    added: list[Case] = field(default_factory=list)  # from the runs, new to the suite or not
    kept: list[Case] = field(default_factory=list)  # from the suite, unchanged
    removed: list[dict[str, Any]] = field(default_factory=list)  # as in the export's result


def merge_cases(
    suite: Manifest,
    selected: Mapping[str, Case],
    majorities: Mapping[str, int | None],
    contradicted: Container[str | None] = (),
) -> Merge:
    """A label from people stays, unless a majority of people gives the image another answer.

    So does the user's own label of a field photo, unless the runs have a newer one.

    Args:
        suite: The suite as it is.
        selected: What the runs have to export, by image.
        majorities: People's majority answer on every image of the runs, or None if there is none.
        contradicted: The field photos of the runs whose referee people have contradicted.
    """
    merge = Merge()
    added = _assign_ids(suite, selected)
    for old in suite.images:
        answer = majorities.get(old.image)
        new = added.get(old.image)
        if answer is not None and answer != old.label:
            reason = "unrecognisable" if answer == NONE else "other_class"
        elif new and FIRMNESS[new.origin] >= FIRMNESS[old.origin]:
            if new.label == old.label:
                continue
            reason = "replaced"
        elif old.origin == "referee" and old.image in contradicted:
            reason = "contradicted"
        elif FIRMNESS[old.origin] or old.image not in majorities or not selected:
            merge.kept.append(old)
            added.pop(old.image, None)
            continue
        else:
            reason = "not_included"
        merge.removed.append(
            old.model_dump(include={"id", "file", "label", "origin"})
            | {"reason": reason, "new_file": new.file if new else None}
        )
    merge.added = list(added.values())
    return merge


def _assign_ids(suite: Manifest, selected: Mapping[str, Case]) -> dict[str, Case]:
    """An image keeps the id that it has in the suite, since baselines refer to it."""
    ids = {case.image: case.id for case in suite.images}
    taken = set(ids.values())
    named = {}
    for image, case in selected.items():
        # Other hardware can draw the same recipe, which has the same id, a grey level apart.
        name = ids.get(image) or (f"{case.id}_{image[-8:]}" if case.id in taken else case.id)
        taken.add(name)
        file = f"{suite.get_class_folder(case.label)}/{name}.png"
        named[image] = case.model_copy(update={"id": name, "file": file})
    return named


def describe_removals(removed: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """One line for each label from people or the user, and a count by reason of the others."""
    for entry in removed:
        if FIRMNESS[entry["origin"]]:
            who = "people" if entry["origin"] == "people" else "you"
            action = f"Removing {entry['file']}"
            if entry["new_file"]:
                action = f"Moving {entry['file']} to {entry['new_file']}"
            yield printable_line(
                f"{action}, which {who} had labelled: {_REASONS[entry['reason']]}."
            )
    others = Counter(
        (bool(entry["new_file"]), entry["reason"])
        for entry in removed
        if not FIRMNESS[entry["origin"]]
    )
    for (is_moved, reason), count in sorted(others.items()):
        action = "Changing the label of" if is_moved else "Removing"
        images = format_count(count, "estimated or unchecked image")
        yield f"{action} {images}: {_REASONS[reason]}."
