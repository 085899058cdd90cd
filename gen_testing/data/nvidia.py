"""Labels in the dataset.json that NVIDIA's dataset_tool.py writes."""

import json
import unicodedata
from pathlib import Path

from gen_testing.data.archives import Entry, missing_entry
from gen_testing.data.dataset import Listings
from gen_testing.data.splits import LabelledFile, group_by_split
from gen_testing.errors import InputError, one_line
from gen_testing.utils.csv_tables import MAX_MIB


def list_nvidia(root: Path, entries: list[Entry]) -> Listings:
    """Read dataset.json: {"labels": [[file, class], ...]}, with paths relative to that file."""
    index = next((entry for entry in entries if entry.base == "dataset.json"), None)
    if index is None:
        return {}
    try:
        with index.open() as file:
            pairs = json.loads(file.read(MAX_MIB * 2**20))["labels"]
        if pairs is None:
            raise InputError(
                f"{root} has no labels in its dataset.json. Make it again from class folders."
            )
        labels = {str(name): str(int(label)) for name, label in pairs}
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, RecursionError, OverflowError) as error:
        raise InputError(
            f"{root}: dataset.json is not in NVIDIA's format ({one_line(error)}). It must hold "
            '{"labels": [[file, class number], ...]}, or be removed.'
        ) from error
    by_name = {unicodedata.normalize("NFC", entry.name): entry for entry in entries}

    def find(name: str) -> Entry:
        return by_name.get(unicodedata.normalize("NFC", index.folder + name)) or missing_entry(name)

    return group_by_split(LabelledFile("train", find(n), label) for n, label in labels.items())
