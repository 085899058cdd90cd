"""Read the names of a model's labels from a text, CSV or JSON file."""

import ast
import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gen_testing.errors import InputError, one_line
from gen_testing.utils.csv_tables import Table, find_table
from gen_testing.utils.text_files import read_text
from gen_testing.utils.wordnet import WORDNET_ID

MAX_MIB = 8
# The keys under which JSON files and model metadata hold the names.
LABEL_KEYS = (
    "id2label",
    "idx_to_class",
    "label_names",
    "class_names",
    "labels",
    "names",
    "classes",
    "label2id",
    "class_to_idx",
    "class_indices",
)

_NAME_COLUMNS = ("name", "class_name", "label_name", "display_name", "label", "class", "category")
_NUMBER_COLUMNS = ("index", "idx", "id", "class_index", "class_id", "classid", "label_id", "number")
_NUMBER_FIRST = re.compile(r"(?P<number>\d{1,9})(?:\s*[:,;=|]\s*|[.)]?\s+(?:-\s+)?)(?P<name>\S.*)")
_NUMBER_LAST = re.compile(r"(?P<name>.*[^\s:,;=|])[\s:,;=|]{1,40}(?P<number>\d{1,9})")
_WORDNET_PREFIX = re.compile(rf"^{WORDNET_ID.pattern}[\s:,;]+(?=\S)")
_LITERAL_START = re.compile(r"""\{|\[\s*["'\[{\]]|\[\s*\d+\s*,""")
_MAX_NAME = 1000  # characters


def read_label_names(path: Path) -> tuple[str, ...]:
    """Return the names in a labels file, in the order of the model's outputs.

    The file has one name on each line, with or without its number or its WordNet id. Or it is a
    table with a header. Or it is JSON or a Python literal: a list, or a mapping between numbers
    and names, which may stand under one of `LABEL_KEYS`.
    """
    text = read_text(path, MAX_MIB)
    try:
        if path.suffix.lower() in (".yaml", ".yml", ".pbtxt"):
            raise ValueError(f"{path.suffix} files are not read")
        if path.suffix.lower() == ".json":
            return names_in_value(parse_literal(text))
        table = find_table(path, text, _is_header)
        if table and _is_table(table):
            return _names_in_table(table)
        return names_in_text(text)
    except InputError:
        raise
    except (ValueError, csv.Error) as error:
        raise InputError(
            f"{path} is not a list of labels: {one_line(error)}. Write one name on each line, in "
            "the order of the model's outputs."
        ) from error


def parse_literal(text: str) -> Any:
    """Parse JSON or a Python literal, without running code. Raise ValueError for anything else."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeated_keys)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except json.JSONDecodeError as error:
        try:
            return ast.literal_eval(text.strip())
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            raise ValueError(f"line {error.lineno} is not valid JSON") from None


def names_in_text(text: str) -> tuple[str, ...]:
    """Return the names in a literal, on lines, or between the commas of one line."""
    if _LITERAL_START.match(text.lstrip()):
        return names_in_value(parse_literal(text))
    lines = [line.strip().rstrip(",;\t ") for line in text.split("\n")]
    lines = [line for line in lines if line and not line.startswith("# ")]
    if len(lines) == 1:
        lines = re.split(r"\s*[,;\t]\s*", lines[0])
    lines = _check_names([_unquote(line) for line in lines])
    names = [_unquote(name) for name in _remove_numbers(lines)]
    return names_in_value([_WORDNET_PREFIX.sub("", name) for name in names])


def names_in_value(value: Any) -> tuple[str, ...]:
    """Return the names in parsed JSON. Raise ValueError if it is not a list of labels."""
    if isinstance(value, dict):
        keys = [key for key in LABEL_KEYS if isinstance(value.get(key), dict | list | tuple)]
        value = value[keys[0]] if keys else value
    if isinstance(value, dict):
        names = _names_in_mapping(value)
    elif not isinstance(value, list | tuple):
        raise ValueError("it holds neither a list nor a mapping")
    elif value and all(isinstance(item, dict) for item in value):
        names = _names_in_records(value)
    else:
        names = [_as_name(item) for item in value]
    return tuple(_check_names(names))


def without_placeholders(names: Sequence[str]) -> tuple[str, ...]:
    """Return the names, or none if Transformers, Ultralytics or Teachable Machine made them up."""
    for template, first in (("LABEL_{}", 0), ("class{}", 0), ("Class {}", 1)):
        if all(name == template.format(number) for number, name in enumerate(names, first)):
            return ()
    return tuple(names)


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"it has the key {key!r} twice")
        mapping[key] = value
    return mapping


def _names_in_mapping(mapping: dict[Any, Any]) -> list[str]:
    # Numbers as values come first: {"0": 0, "1": 1, "10": 2} gives the label of each folder.
    if all(type(value) is int for value in mapping.values()):
        return _in_order([(number, _as_name(name)) for name, number in mapping.items()])
    if all(map(_is_number, mapping)):
        return _in_order([(int(number), _as_name(name)) for number, name in mapping.items()])
    if all(map(_is_number, mapping.values())):
        return _in_order([(int(number), _as_name(name)) for name, number in mapping.items()])
    if all(WORDNET_ID.fullmatch(str(key)) for key in mapping) and list(mapping) == sorted(mapping):
        return [_as_name(name) for name in mapping.values()]
    raise ValueError("it does not map numbers to names, or names to numbers")


def _names_in_records(records: Sequence[dict[Any, Any]]) -> list[str]:
    """Return the names in rows such as {"id": 0, "name": "cat"}."""
    shared = [key for key in records[0] if all(key in record for record in records)]
    columns = {str(key).lower().replace(" ", "_"): key for key in shared}
    named = [columns[column] for column in _NAME_COLUMNS if column in columns]
    if not named:
        raise ValueError("it has no column or key called `name`")
    numeric = [key for key in shared if all(_is_number(record[key]) for record in records)]
    name_key = next((key for key in named if key not in numeric), named[0])
    numbered = [columns[column] for column in (*_NUMBER_COLUMNS, "") if column in columns]
    number_keys = [key for key in (*numbered, *named) if key in numeric and key != name_key]
    names = [_as_name(record[name_key]) for record in records]
    if number_keys:
        numbers = [int(record[number_keys[0]]) for record in records]
        return _in_order(list(zip(numbers, names, strict=True)))
    if len(set(names)) < 0.9 * len(names):
        raise ValueError("its names repeat, as in a table of images")
    return names


def _is_header(columns: list[str]) -> bool:
    known = (*_NAME_COLUMNS, *_NUMBER_COLUMNS)
    return any(column.replace(" ", "_") in known for column in columns)


def _is_table(table: Table) -> bool:
    """Return whether the header is one, and not a label such as "label" or "3,name"."""
    if any(map(_is_number, table.header)):
        return False
    if table.path.suffix.lower() in (".csv", ".tsv"):
        return len(table.header) > 1 or table.header_line == 1
    columns = {column.replace(" ", "_") for column in table.columns}
    return not columns.isdisjoint(_NUMBER_COLUMNS) and not columns.isdisjoint(_NAME_COLUMNS)


def _names_in_table(table: Table) -> tuple[str, ...]:
    indices = {column: index for index, column in enumerate(table.columns)}
    return names_in_value([record for _, record in table.records(indices)])


def _remove_numbers(lines: list[str]) -> list[str]:
    """Return the names on numbered lines in the order of the numbers, and other lines unchanged."""
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST):
        matches = [pattern.fullmatch(line) for line in lines]
        pairs = [(int(match["number"]), match["name"]) for match in matches if match]
        numbers = {number for number, _ in pairs}
        if len({name for _, name in pairs}) < 0.9 * len(pairs):
            continue  # the numbers belong to the names, as in "1 euro" and "2 euro"
        counts_from_zero = {0, 1} <= numbers
        if len(pairs) == len(lines) and (counts_from_zero or _are_consecutive(numbers, len(lines))):
            return _in_order(pairs)
        if counts_from_zero and len(pairs) > len(lines) / 2:
            raise ValueError(f"{lines[matches.index(None)]!r} has no number, unlike the others")
    return lines


def _are_consecutive(numbers: set[int], count: int) -> bool:
    return numbers in (set(range(count)), set(range(1, count + 1)))


def _in_order(pairs: list[tuple[int, str]]) -> list[str]:
    """Sort names by their numbers, which count from 0 or from 1."""
    numbers = {number for number, _ in pairs}
    if not _are_consecutive(numbers, len(pairs)):
        first = 0 if 0 in numbers else 1
        missing = min(set(range(first, first + len(pairs))) - numbers)
        raise ValueError(f"of its {len(pairs)} names, none has the number {missing}")
    return [name for _, name in sorted(pairs)]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | str) and str(value).strip().isdecimal()


def _as_name(value: Any) -> str:
    """Return a name, which may come as a number or as a pair of a WordNet id and a name."""
    if isinstance(value, list | tuple) and len(value) == 2 and WORDNET_ID.fullmatch(str(value[0])):
        value = value[1]
    if type(value) not in (str, int):
        raise ValueError(f"{str(value)[:40]} is not a name")
    return " ".join(str(value).split())


def _unquote(text: str) -> str:
    for quote in "\"'":
        if text.startswith(quote) and text.endswith(quote) and text.count(quote) == 2:
            return text[1:-1].strip()
    return text


def _check_names(names: list[str]) -> list[str]:
    if len(names) < 2:
        raise ValueError("it has fewer than two names")
    for number, name in enumerate(names):
        if not 0 < len(name) <= _MAX_NAME:
            raise ValueError(f"label {number} has no name of 1 to {_MAX_NAME:,} characters")
    return names
