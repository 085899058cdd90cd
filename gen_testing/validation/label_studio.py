"""Label Studio's JSON and JSON-MIN exports as a table, with a row for each annotation."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gen_testing.errors import InputError
from gen_testing.utils.csv_tables import Table

MAX_COLUMNS = 200


def parse_label_studio(path: Path, text: str) -> Table:
    """The table has the columns of Label Studio's CSV export, and its rows count from 1."""
    try:
        tasks = json.loads(text)
        rows = [
            {name: _to_cell(value) for name, value in row.items()}
            for task in (tasks if isinstance(tasks, list) else [tasks])
            for row in _iter_annotations(task)
        ]
    except RecursionError:
        raise InputError(f"{path} nests too deeply. Export the votes as CSV.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}. Export it again.") from None
    except (AttributeError, KeyError, TypeError):
        raise InputError(
            f"{path} is JSON, but not a list of Label Studio's tasks. Export the votes as CSV."
        ) from None
    header = list(dict.fromkeys(name for row in rows for name in row))
    if not header:
        raise InputError(f"{path} holds no annotation. Export it again once some are made.")
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS} different keys. Export the votes as CSV.")
    content = io.StringIO()
    csv.DictWriter(content, header).writerows(rows)
    return Table(path, content.getvalue(), ",", 0, header)


def _iter_annotations(task: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if "annotations" not in task:  # JSON-MIN is flat already
        yield task
        return
    for annotation in task["annotations"]:
        user = annotation.get("completed_by")
        if isinstance(user, dict):
            user = user.get("email") or user["id"]
        results = [] if annotation.get("was_cancelled") else annotation["result"]
        choices = {r["from_name"]: r["value"] for r in results if r.get("type") == "choices"}
        yield task["data"] | {"annotator": user} | choices


def _to_cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
