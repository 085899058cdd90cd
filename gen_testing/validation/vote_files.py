"""Finding the image, the validator and the answer among the columns of a votes file.

It reads this project's own sheets, and the exports of Label Studio and of crowd platforms.

Mechanical Turk's answer may be text, JSON, or a column of true and false for each class.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from gen_testing.errors import InputError
from gen_testing.utils.csv_tables import MAX_MIB, Table, find_table, normalize_cell
from gen_testing.utils.log import note
from gen_testing.utils.text_files import read_text, unescape_formula
from gen_testing.validation.label_studio import parse_label_studio
from gen_testing.validation.vote_cells import AnswerReader, ImageFinder

_SAMPLE_ROWS = 1000  # the rows whose contents help to choose a column
_OPTIONAL = ("origin", "round", "excluded", "order", "short_list")

# What other programs call each column, in lower case.
_USUAL_NAMES = {
    "id": re.compile(r"(image|img|file|photo|subject).?(url|name|id|data|path)?|url|input[.:].+"),
    "validator": re.compile(
        r"(_|assignment:)?(annotator|worker|rater|labell?er|participant|contributor|user)"
        r"[ _-]?(id|name)?|completed_by|prolific_p?id"
    ),
    "answer": re.compile(r"choices?|annotations|response|answer\..+|output:.+"),
}
# Columns that hold the task or a platform's bookkeeping, and so never a validator's answer.
_NEVER_ANSWERS = re.compile(
    r"(_|input|golden|hint|assignment|workflow|subject|unnamed).*|(.*[ _:])?(ids?|gold)"
    r"|(.*[ _:])?time.*|.*seconds|"
)
# Work that the requester turned down on MTurk, Toloka and Appen.
_REJECTED = {"assignmentstatus": "rejected", "assignment:status": "rejected", "_tainted": "true"}


class VoteFile:
    """A votes file whose columns have been chosen. A guessed choice is announced."""

    def __init__(
        self,
        path: Path,
        encoding: str | None,
        named: Mapping[str, str | None],
        images: ImageFinder,
        answers: AnswerReader,
        *,
        has_default_validator: bool,
    ) -> None:
        """`named` has the column that the user gave for "id", "validator" and "answer", if any."""
        text = read_text(path, MAX_MIB, encoding, flag="--encoding")
        is_json = re.match(r'\s*(\[\s*[{\]]|\{\s*")', text)
        self.path = path
        self.row_noun = "annotation" if is_json else "row"
        self.rejected = 0  # how many rows `iter_records` has left out
        self._named = {role: normalize_cell(name) for role, name in named.items() if name}
        self._table = parse_label_studio(path, text) if is_json else self._find_table(text)
        self._columns = self._table.columns
        rows = self._table.rows(on_error=lambda *_: None)
        self._sample = [cells for _, cells in islice(rows, _SAMPLE_ROWS)]

        indices = {name: self._find_column(name) for name in _OPTIONAL}
        indices["id"] = self._choose_id(images)
        indices["validator"] = self._choose_validator(has_default_validator)
        self._indices = {role: index for role, index in indices.items() if index is not None}
        self._one_hot = self._find_one_hot_columns()
        if not self._one_hot:
            self._indices["answer"] = self._choose_answer(answers)
        self._report_guesses()

    def iter_records(
        self, on_error: Callable[[int, str], None]
    ) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row's number and its cells by role, without repeats of the header."""
        status = {index: _REJECTED[c] for index, c in enumerate(self._columns) if c in _REJECTED}
        for number, cells in self._table.rows(on_error):
            if all(
                normalize_cell(cells[index]).lstrip("# ") == self._columns[index]
                for index in self._chosen
            ):
                continue
            if any(normalize_cell(cells[index]) == word for index, word in status.items()):
                self.rejected += 1
                continue
            record = {role: unescape_formula(cells[index]) for role, index in self._indices.items()}
            if self._one_hot:
                ticked = [
                    name
                    for index, name in self._one_hot.items()
                    if normalize_cell(cells[index]) == "true"
                ]
                record["answer"] = json.dumps(ticked, ensure_ascii=False)
            if any(record.values()):
                yield number, record

    @property
    def _chosen(self) -> list[int]:
        return list(self._indices.values())

    def _find_table(self, text: str) -> Table:
        """The header is the first line with all three columns; else with two; else with one."""

        def count_roles(columns: list[str]) -> int:
            return sum(
                any(c in (role, self._named.get(role)) or usual.fullmatch(c) for c in columns)
                for role, usual in _USUAL_NAMES.items()
            )

        def with_roles(least: int) -> Table | None:
            return find_table(self.path, text, lambda c: len(c) > 1 and count_roles(c) >= least)

        table = with_roles(3) or with_roles(2) or with_roles(1)
        if table:
            return table
        raise InputError(
            f"{self.path} has no header row with the columns id, validator, answer. Add one at its "
            "top, or name its columns with --id-column, --validator-column and --answer-column."
        )

    def _choose_id(self, images: ImageFinder) -> int:
        """Choose by the cells, since platforms have an `id` column of their own."""
        if "id" in self._named:
            return self._find_named_column("id")
        own = self._find_column("id")
        holding = [
            index
            for index in range(len(self._columns))
            if any(map(images.find, self._get_cells(index)))
        ]
        if own is not None and own in holding:
            return own
        shown = [[images.find(cells[index]) for cells in self._sample] for index in holding]
        if any(column != shown[0] for column in shown):
            raise self._ambiguous_column_error("id", holding)
        # If no column names an image of these runs, its rows will say so.
        for index in (*holding, *self._drop_empty(self._find_usual_columns("id")), own):
            if index is not None:
                return index
        raise self._missing_column_error("id")

    def _choose_validator(self, has_default: bool) -> int | None:
        if "validator" in self._named:
            return self._find_named_column("validator")
        own = self._find_column("validator")
        if has_default or (own is not None and self._get_cells(own)):
            return own
        usual = self._drop_empty(self._find_usual_columns("validator"))
        if {self._columns[index] for index in usual} == {"user_name", "user_id"}:
            return self._find_column("user_name")  # Zooniverse has no id for visitors
        if len(usual) > 1:
            raise self._ambiguous_column_error("validator", usual)
        if not usual and own is None:
            raise self._missing_column_error("validator", ", or pass --validator NAME")
        return usual[0] if usual else own

    def _choose_answer(self, answers: AnswerReader) -> int:
        if "answer" in self._named:
            return self._find_named_column("answer")
        own = self._find_column("answer")
        if own is not None and self._get_cells(own):
            return own
        usual = self._drop_empty(self._find_usual_columns("answer"))
        if len(usual) == 1:
            return usual[0]
        if not usual and own is not None:
            return own
        # Label Studio and Appen name the column after the question, so only its contents tell.
        others = [index for index, c in enumerate(self._columns) if not _NEVER_ANSWERS.fullmatch(c)]
        fitting = [
            index
            for index in usual or self._drop_empty(others)
            if index not in self._chosen and answers.reads_most_of(self._get_cells(index))
        ]
        if len(fitting) == 1:
            return fitting[0]
        if fitting or usual:
            raise self._ambiguous_column_error("answer", fitting or usual)
        raise self._missing_column_error("answer")

    def _find_one_hot_columns(self) -> dict[int, str]:
        """MTurk's radio buttons give a column each, called Answer.cat.on or Answer.class.cat."""
        if "answer" in self._named or "answer" in self._columns:
            return {}
        buttons = {
            index: self._table.header[index].removesuffix(".on").rpartition(".")[2]
            for index in self._drop_empty(self._find_usual_columns("answer"))
            if set(map(normalize_cell, self._get_cells(index))) <= {"true", "false"}
        }
        return buttons if len(buttons) > 1 else {}

    def _report_guesses(self) -> None:
        chosen = {
            role: self._format_names([index])
            for role, index in self._indices.items()
            if role not in self._named and self._columns[index] != role
        }
        if self._one_hot:
            chosen["answer"] = self._format_names(list(self._one_hot))
        if chosen:
            parts = ", ".join(f"the {role} from {names}" for role, names in chosen.items())
            flags = ", ".join(f"--{role}-column" for role in chosen)
            note(f"{self.path}: reading {parts}. To use other columns, pass {flags}.")

    def _find_column(self, name: str) -> int | None:
        """An underscore in `name` may be written as a space or a hyphen, or be left out."""
        spelling = re.compile("[ _-]?".join(map(re.escape, name.split("_"))))
        exact = [index for index, column in enumerate(self._columns) if column == name]
        loose = [i for i, column in enumerate(self._columns) if spelling.fullmatch(column)]
        indices = exact or loose
        if len(indices) > 1:
            raise InputError(f"{self.path} has two columns called {name!r}. Keep one.")
        return indices[0] if indices else None

    def _find_named_column(self, role: str) -> int:
        name = self._named[role].lstrip("# ")
        index = self._find_column(name)
        if index is None:
            raise InputError(
                f"{self.path} has no column called {name!r}. For --{role}-column, choose from: "
                f"{self._format_names(range(len(self._columns)))}."
            )
        return index

    def _find_usual_columns(self, role: str) -> list[int]:
        return [
            index for index, name in enumerate(self._columns) if _USUAL_NAMES[role].fullmatch(name)
        ]

    def _get_cells(self, index: int) -> list[str]:
        """The column's cells in the sample that are not empty."""
        return [cells[index] for cells in self._sample if cells[index]]

    def _drop_empty(self, indices: list[int]) -> list[int]:
        return [index for index in indices if self._get_cells(index) or not self._sample]

    def _format_names(self, indices: Sequence[int]) -> str:
        names = ", ".join(repr(self._table.header[index][:60]) for index in indices[:40])
        return f"{names}, ..." if len(indices) > 40 else names

    def _ambiguous_column_error(self, role: str, indices: list[int]) -> InputError:
        return InputError(
            f"{self.path} has several columns that could hold the {role}: "
            f"{self._format_names(indices)}. Name one with --{role}-column."
        )

    def _missing_column_error(self, role: str, other_fix: str = "") -> InputError:
        return InputError(
            f"{self.path} has no column called {role!r}. Name the column with --{role}-column"
            f"{other_fix}. Its columns are {self._format_names(range(len(self._columns)))}."
        )
