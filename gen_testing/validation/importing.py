"""Compare the rows of a votes file with the stored votes, and store all of them or none."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from gen_testing.errors import InputError
from gen_testing.runs.votes import Item, Vote, normalize_name
from gen_testing.utils.csv_tables import normalize_cell
from gen_testing.utils.formatting import format_count
from gen_testing.utils.log import note
from gen_testing.utils.text_files import CODE_PAGES
from gen_testing.validation.annotations import Annotations
from gen_testing.validation.rounds import guess_rounds
from gen_testing.validation.vote_cells import (
    AnswerReader,
    ImageFinder,
    parse_excluded,
    parse_origin,
    parse_round,
)
from gen_testing.validation.vote_files import VoteFile
from gen_testing.validation.votes import ORDERS, clean_name, format_answer

MAX_ANSWERS_PER_IMAGE = 200
MAX_LISTED_CAUSES = 50  # in one refusal
MAX_LISTED_ROWS = 20  # for one cause


@dataclass
class _Row:
    number: int
    vote: Vote
    name_as_written: str
    states_round: bool
    states_order: bool


@dataclass
class _ParsedFile:
    """What a file says."""

    rows: dict[tuple[Item, str, str], _Row] = field(default_factory=dict)
    excluded: dict[str, bool] = field(default_factory=dict)  # by case-folded name
    first_row_with: dict[str, int] = field(default_factory=dict)  # by answer, as written
    unanswered: int = 0


@dataclass
class _Changes:
    """What importing a file would do."""

    new: list[_Row] = field(default_factory=list)
    replaced: list[Vote] = field(default_factory=list)
    withdrawn: list[Vote] = field(default_factory=list)  # stored under a garbled name
    not_replaced: int = 0  # the same answer in another round or order, without `replace`


class _BadRows:
    """Collects a file's bad rows, so that one refusal lists them all."""

    def __init__(self, source: VoteFile) -> None:
        self._source = source
        self._by_cause: dict[str, list[int]] = defaultdict(list)

    def add(self, number: int, cause: str) -> None:
        if cause not in self._by_cause and len(self._by_cause) == MAX_LISTED_CAUSES:
            self.refuse_if_any(f"\nThe list stops at {MAX_LISTED_CAUSES} causes; there are more.")
        self._by_cause[cause].append(number)

    @contextmanager
    def catching(self, number: int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(number, str(error))

    def refuse_if_any(self, ending: str = "") -> None:
        path = self._source.path
        noun = self._source.row_noun
        lines = []
        for cause, numbers in sorted(self._by_cause.items(), key=lambda pair: pair[1][0]):
            listed = ", ".join(map(str, numbers[:MAX_LISTED_ROWS]))
            if len(numbers) > MAX_LISTED_ROWS:
                listed += f" and {len(numbers) - MAX_LISTED_ROWS:,} more"
            rows = f"{noun}s" if len(numbers) > 1 else noun
            lines.append(f"{rows} {listed}: {cause}")
        if len(lines) == 1:
            raise InputError(f"{path}, {lines[0]} Nothing was imported.")
        if lines:
            listed = "".join(f"\n  {line}" for line in lines)
            raise InputError(f"{path} has bad {noun}s. Nothing was imported.{listed}{ending}")


def import_file(
    annotations: Annotations,
    path: Path,
    defaults: dict[str, str],
    columns: dict[str, str | None],
    encoding: str | None,
    *,
    replace: bool,
) -> dict[str, Any]:
    """Store a file's votes, and return the counts of `import_votes`.

    Args:
        defaults: The "origin", "validator" and "round" of rows that have none, or "".
        columns: The column that the user named for "id", "validator" and "answer", if any.
    """
    images = ImageFinder(annotations)
    answers = AnswerReader(
        annotations.names, annotations.list_other_labels(), annotations.data_names
    )
    has_default = bool(defaults["validator"])
    source = VoteFile(path, encoding, columns, images, answers, has_default_validator=has_default)
    bad = _BadRows(source)
    parsed = _read_sheet(source, images, answers, defaults, bad)
    _check_numeric_names(parsed, answers, bad)
    votes = [row.vote for row in parsed.rows.values()]
    if any(vote.served or vote.options for vote in votes):
        annotations.upgrade()
    with annotations.writing():
        changes = _compare(annotations, parsed, bad, replace, encoding)
        bad.refuse_if_any()
        if not votes:
            rejected = ", apart from rejected work" if source.rejected else ""
            raise InputError(f"{path} holds no answer{rejected}. Fill in its answer column.")
        annotations.record([*_assign_rounds(annotations, changes.new), *changes.replaced])
        annotations.record(vote._replace(answer=None) for vote in changes.withdrawn)
        for excluded in (False, True):
            names = [name for name, value in parsed.excluded.items() if value is excluded]
            annotations.mark_excluded(names, excluded)
    annotations.share_votes()
    _report_changes(source, changes)
    return {
        "added": len(changes.new),
        "replaced": len(changes.replaced),
        "unchanged": len(votes) - len(changes.new) - len(changes.replaced),
        "unanswered": parsed.unanswered,
        "validators": list({vote.who: vote.validator for vote in votes}.values()),
    }


def _read_sheet(
    source: VoteFile,
    images: ImageFinder,
    answers: AnswerReader,
    defaults: dict[str, str],
    bad: _BadRows,
) -> _ParsedFile:
    parsed = _ParsedFile()
    read_answer = cache(answers.read)
    for number, given in source.iter_records(bad.add):
        cells = defaultdict(str, defaults | {role: cell for role, cell in given.items() if cell})
        with bad.catching(number):
            if cells["excluded"]:
                excluded = parse_excluded(cells["excluded"])
                name = _read_validator(cells)
                if parsed.excluded.setdefault(name.casefold(), excluded) != excluded:
                    raise InputError(f"excluded is both yes and no for {name}. Keep one.")
            answer = answers.unwrap(cells["answer"])
            if not answer:
                parsed.unanswered += 1
                continue
            origin = parse_origin(cells["origin"] or "person")
            if defaults["origin"] not in ("", origin):
                raise InputError(
                    f"its origin is {origin}, not {defaults['origin']}. Leave out --origin."
                )
            order = normalize_cell(cells["order"])  # in other programs' files, the row's position
            vote = Vote(
                *images.read(cells["id"]),
                _read_validator(cells),
                origin,
                read_answer(answer),
                parse_round(cells["round"] or "1"),
                served=order if order in ORDERS and order != "random" else None,
                options=answers.read_short_list(cells["short_list"]),
                other_label=answers.other_labels.get(read_answer(answer)),
            )
            parsed.first_row_with.setdefault(answer, number)
            row = _Row(number, vote, cells["validator"], bool(cells["round"]), order in ORDERS)
            first = parsed.rows.setdefault((vote.item, vote.who, vote.origin), row)
            if first.vote.answer != vote.answer:
                raise InputError(
                    f"{vote.validator} gave the same image another answer in {source.row_noun} "
                    f"{first.number}. Keep one."
                )
    return parsed


def _read_validator(cells: dict[str, str]) -> str:
    if not cells["validator"]:
        raise InputError(
            "it names no validator. Put the name in every row, or pass it as --validator NAME."
        )
    return clean_name(cells["validator"])


def _check_numeric_names(parsed: _ParsedFile, answers: AnswerReader, bad: _BadRows) -> None:
    """With classes named 1 to 10, a file of the indices 0 to 9 would be off by one."""
    written = parsed.first_row_with
    name = next(filter(answers.is_name_and_other_index, written), None)
    if name is None:
        return
    indices = list(filter(answers.is_index, written))
    for index in indices:
        bad.add(
            written[index],
            f"the answer {index!r} can only be an index, but {name!r} in this file is the name of "
            "one class and the index of another. Write every answer as a class name.",
        )
    if not indices:
        note(f"Answers such as {name!r} are read as class names, not as indices.")


def _compare(
    annotations: Annotations,
    parsed: _ParsedFile,
    bad: _BadRows,
    replace: bool,
    encoding: str | None,
) -> _Changes:
    changes = _Changes()
    added = Counter[Item]()
    garbled_forms = cache(lambda name: _list_garbled_forms(name, encoding))
    for row in parsed.rows.values():
        vote = row.vote
        earlier = annotations.get_vote(vote.item, vote.who, vote.origin)
        with bad.catching(row.number):
            # Without this, importing again with the right encoding would count one person twice.
            for who in garbled_forms(row.name_as_written):
                twin = annotations.get_vote(vote.item, who, vote.origin)
                if twin and (vote.item, who, vote.origin) not in parsed.rows:
                    if not (replace or encoding):
                        raise InputError(
                            f"{vote.validator} is stored as {twin.validator}, the same name in "
                            "another encoding. Name the right --encoding, or pass --replace to "
                            "use this file's spelling."
                        )
                    changes.withdrawn.append(twin)
                    earlier = earlier or twin
                    if who in annotations.excluded:
                        parsed.excluded.setdefault(vote.who, True)
            if earlier is None:
                changes.new.append(row)
                added[vote.item] += vote.repeat is None
                if added[vote.item] > MAX_ANSWERS_PER_IMAGE:
                    raise InputError(
                        f"one image has over {MAX_ANSWERS_PER_IMAGE} answers. Check the columns."
                    )
                continue
            if earlier.answer != vote.answer and not replace:
                was = format_answer(earlier.answer or 0, annotations.names, earlier.other_label)
                raise InputError(
                    f"{vote.validator} already answered {was!r} on this image. Pass --replace to "
                    "change that."
                )
            vote = vote._replace(
                round=vote.round if row.states_round else earlier.round,
                served=vote.served if row.states_order else earlier.served,
                options=vote.options or earlier.options,
            )
            is_moved = (vote.round, vote.served) != (earlier.round, earlier.served)
            if (vote.who, vote.answer) != (earlier.who, earlier.answer) or (is_moved and replace):
                changes.replaced.append(vote)
            elif is_moved:
                changes.not_replaced += 1
    return changes


def _list_garbled_forms(name: str, encoding: str | None) -> set[str]:
    """Return how a name comes out, case-folded, if a file is read in the wrong code page."""
    if name.isascii():
        return set()
    forms = set()
    for right in {*CODE_PAGES, encoding or "utf-8", "utf-8"}:
        for wrong in CODE_PAGES:
            with suppress(UnicodeError):
                forms.add(normalize_name(name.encode(right).decode(wrong)).casefold())
    return forms - {normalize_name(name).casefold()}


def _assign_rounds(annotations: Annotations, new: list[_Row]) -> list[Vote]:
    """The new votes, with a guessed round where the file states none."""
    on_candidates = [row for row in new if row.vote.repeat is None]
    settling, extra_images = guess_rounds(
        annotations,
        unstated=[row.vote for row in on_candidates if not row.states_round],
        stated=[row.vote for row in on_candidates if row.states_round],
    )
    if settling:
        note(
            f"No round is given, and {_list_validators(settling)} saw only disputed images, so "
            f"{format_count(len(settling), 'answer')} will count as round 2: for verdicts, but "
            "not for agreement. If that is wrong, import again with --round 1 --replace."
        )
    elif extra_images:
        note(
            "No round is given, so every answer will count for agreement, also on the "
            f"{format_count(extra_images, 'image')} with over {annotations.validators} answers. "
            "If some were asked for to settle disputes, give them a 2 in a round column and "
            "import again with --replace."
        )
    return [row.vote._replace(round=2) if row.vote in settling else row.vote for row in new]


def _report_changes(source: VoteFile, changes: _Changes) -> None:
    if source.rejected:
        rows = format_count(source.rejected, "row")
        note(f"Left out {rows} of work that the platform marks rejected.")
    if changes.withdrawn:
        answers = format_count(len(changes.withdrawn), "answer")
        note(f"Moved {answers} to this file's spelling from {_list_validators(changes.withdrawn)}.")
    if changes.not_replaced:
        note(
            f"Kept the stored round and order of {format_count(changes.not_replaced, 'answer')}, "
            "which differ from the file's. Pass --replace to change them."
        )


def _list_validators(votes: Iterable[Vote]) -> str:
    names = sorted({vote.validator for vote in votes})
    return ", ".join([*names[:5], "..."] if len(names) > 5 else names)
