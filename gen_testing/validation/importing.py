"""`votes import`: all of a file's answers, or none."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gen_testing.errors import InputError, suggestion
from gen_testing.paths import PathLike, as_path
from gen_testing.sheets import folded, read_rows
from gen_testing.validation.ledger import Ledger, open_ledger
from gen_testing.validation.verdicts import majority
from gen_testing.validation.votes import NONE, ORIGINS, UNSURE, Item, Vote, answer_name, clean_name

MAX_ANSWERS_PER_IMAGE = 200
_WORDS = {"none": NONE, "none of these": NONE, "unsure": UNSURE, "not sure": UNSURE}
_WORDS |= {"n": NONE, "u": UNSURE, "?": UNSURE}  # the panel's keys
_SWITCH = dict.fromkeys(("yes", "true", "1", "x"), True) | dict.fromkeys(
    ("no", "false", "0"), False
)
_WHOLE = re.compile(r"([0-9]{1,9})(?:[.,]0+)?")  # a spreadsheet may turn 3 into 3.0 or 3,00


@dataclass
class _Row:
    number: int
    vote: Vote
    states_round: bool
    excluded: bool | None  # None where the row does not say


def import_votes(
    *runs: PathLike,
    file: PathLike,
    origin: str | None = None,
    validator: str | None = None,
    replace: bool = False,
) -> dict[str, Any]:
    """Store the answers in a CSV file with the columns id, validator and answer.

    Args:
        runs: The run folders that the ids belong to.
        origin: "person", "model" or "simulated", for rows that do not say. By default "person".
        validator: The name for rows that have none.
        replace: Allow a validator's earlier answer on an image to change.

    Returns:
        How many rows were `added`, `replaced`, `unchanged` and `unanswered`, and the
        names of the `validators`.
    """
    path = as_path(file)
    with open_ledger(runs) as ledger:
        rows, unanswered = _read(path, ledger, origin and _origin(origin), validator)
        with ledger.writing():
            new, changed = _compare(path, ledger, rows, replace)
            _mark_adjudicators(ledger, new)
            ledger.record(row.vote for row in (*new, *changed))
            for excluded in (False, True):
                names = {row.vote.validator for row in rows if row.excluded is excluded}
                ledger.mark_excluded(names, excluded)
        ledger.share_votes()
    return {
        "added": len(new),
        "replaced": len(changed),
        "unchanged": len(rows) - len(new) - len(changed),
        "unanswered": unanswered,
        "validators": list({row.vote.who: row.vote.validator for row in rows}.values()),
    }


def _read(
    path: Path, ledger: Ledger, origin: str | None, validator: str | None
) -> tuple[list[_Row], int]:
    items = {entry.id: Item(entry.image) for run in ledger.runs for entry in run.entries}
    blind = [*items.values(), *(Item(image, 0) for image in ledger.checks)]
    items |= {item.blind_id: item for item in blind}
    read_answer = _answer_reader(ledger.names)
    required = ("id", "answer") if validator else ("id", "validator", "answer")

    rows: dict[tuple[Item, str, str], _Row] = {}
    unanswered = 0
    for number, cells in read_rows(path, required, ("validator", "origin", "round", "excluded")):
        if not cells["answer"]:
            unanswered += 1
            continue
        try:
            stated = _origin(cells["origin"]) if cells.get("origin") else None
            if origin and stated and stated != origin:
                raise InputError(f"its origin is {stated}, not {origin}. Leave out --origin.")
            vote = Vote(
                *_item(cells["id"], items),
                _validator(cells.get("validator") or validator),
                stated or origin or "person",
                read_answer(cells["answer"]),
                _round(cells.get("round") or "1"),
            )
        except InputError as error:
            raise _refusal(path, number, str(error)) from None
        excluded = _SWITCH.get(folded(cells.get("excluded", "")))
        row = _Row(number, vote, bool(cells.get("round")), excluded)
        first = rows.setdefault((vote.item, vote.who, vote.origin), row)
        if first.vote.answer != vote.answer:
            cause = f"{vote.validator} gave the same image another answer in row {first.number}."
            raise _refusal(path, number, f"{cause} Keep one.")
    if not rows:
        raise InputError(f"{path} holds no answer. Fill in its answer column.")
    return list(rows.values()), unanswered


def _refusal(path: Path, number: int, cause: str) -> InputError:
    return InputError(f"{path}, row {number}: {cause} Nothing was imported.")


def _item(cell: str, items: dict[str, Item]) -> Item:
    """An id, or the name or address of its image."""
    name = re.split(r"[/\\]", folded(cell).partition("?")[0])[-1].removesuffix(".png")
    if not name:
        raise InputError("it has an answer but no id. Fill that in, or delete the row.")
    if name not in items:
        raise InputError(
            f"the id {cell[:80]!r} is no candidate of these runs. Name every run that the "
            "images came from."
        )
    return items[name]


def _validator(name: str | None) -> str:
    if not name:
        raise InputError(
            "it names no validator. Put the name in every row, or pass it as --validator NAME."
        )
    return clean_name(name)


def _origin(cell: str) -> str:
    if folded(cell) not in ORIGINS:
        raise InputError(f"{cell[:80]!r} is no origin. {suggestion(cell, ORIGINS)}")
    return folded(cell)


def _round(cell: str) -> int:
    if _whole(cell) not in (1, 2):
        raise InputError(f"{cell[:80]!r} is no round. Write 1, or 2 for settling a dispute.")
    return _whole(cell) or 1


def _whole(text: str) -> int | None:
    match = _WHOLE.fullmatch(text)
    return int(match[1]) if match else None


def _answer_reader(names: tuple[str, ...]) -> Callable[[str], int]:
    """A class name first, as written and then loosely; else an index, none or unsure."""
    exact = {name: label for label, name in enumerate(names)}
    loose: dict[str | int | None, list[int]] = defaultdict(list)
    for label, name in enumerate(names):
        for spelling in {folded(name), _whole(name)} - {None}:
            loose[spelling].append(label)

    def read(cell: str) -> int:
        if cell in exact:
            return exact[cell]
        text = folded(cell)
        index = _whole(text)
        matches = loose.get(text) or loose.get(index) or []
        if len(matches) > 1:
            meant = " or ".join(repr(names[label]) for label in matches)
            raise InputError(f"the answer {cell!r} could be {meant}. Write it exactly.")
        if matches or text in _WORDS:
            return matches[0] if matches else _WORDS[text]
        if index is not None and index < len(names):
            return index
        hint = suggestion(text, [*names[:1000], "none", "unsure"])[:200]
        if index is not None:
            hint = f"The indices are 0-{len(names) - 1}."
        raise InputError(f"the answer {cell[:80]!r} is no class, index, none or unsure. {hint}")

    return read


def _compare(
    path: Path, ledger: Ledger, rows: list[_Row], replace: bool
) -> tuple[list[_Row], list[_Row]]:
    """The rows that are new, and those that change an answer."""
    new, changed = [], []
    added: dict[Item, int] = defaultdict(int)
    for row in rows:
        vote = row.vote
        earlier = ledger.vote_of(vote.item, vote.who, vote.origin)
        if earlier is None or earlier.answer is None:
            new.append(row)
            added[vote.item] += vote.lap is None
            if added[vote.item] > MAX_ANSWERS_PER_IMAGE:
                cause = f"one image has over {MAX_ANSWERS_PER_IMAGE} answers. Check the columns."
                raise _refusal(path, row.number, cause)
        elif earlier.answer != vote.answer:
            if not replace:
                was = answer_name(earlier.answer, ledger.names)
                cause = f"{vote.validator} already answered {was!r} on this image."
                raise _refusal(path, row.number, f"{cause} Pass --replace to change that.")
            row.vote = vote if row.states_round else vote._replace(round=earlier.round)
            changed.append(row)
    return new, changed


def _mark_adjudicators(ledger: Ledger, new: list[_Row]) -> None:
    """Where the file has no rounds: whoever saw nothing but disputes was settling them.

    Agreement is measured before adjudication, so their answers must be told from the rest.
    """
    answers: dict[tuple[str, str], dict[str, int]] = {}
    own: dict[tuple[str, str], list[_Row]] = defaultdict(list)
    for row in (row for row in new if row.vote.lap is None):
        image, origin = row.vote.image, row.vote.origin
        if (image, origin) not in answers:
            answers[image, origin] = dict(_answers(ledger.counted(image, origin)))
        answers[image, origin].update(_answers([row.vote]))
        if not row.states_round:
            own[row.vote.who, origin].append(row)

    def settles(row: _Row) -> bool:
        given = answers[row.vote.image, row.vote.origin]
        others = [answer for who, answer in given.items() if who != row.vote.who]
        return len(others) >= ledger.validators and majority(others, ledger.validators) is None

    # The last to be called in saw the fewest images.
    for rows in sorted(own.values(), key=lambda rows: (len(rows), -rows[0].number)):
        if all(map(settles, rows)):
            for row in rows:
                row.vote = row.vote._replace(round=2)
                del answers[row.vote.image, row.vote.origin][row.vote.who]


def _answers(votes: list[Vote]) -> Iterator[tuple[str, int]]:
    return ((vote.who, vote.answer) for vote in votes if vote.answer is not None)
