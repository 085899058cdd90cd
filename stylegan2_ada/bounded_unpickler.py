"""Unpickle into plain data, with time and memory bounded by the file's size.

The C unpickler allocates whatever a length or a memo index claims. The Python one can be
restricted, and is fast enough for files that are mostly numbers.
"""

import pickle
from collections.abc import Callable, Mapping
from typing import IO, Any

MAX_STEPS = 1_000_000  # several times what the three networks of a 1024-pixel snapshot take
_MAX_WEIGHT = 10_000  # values in a tuple and the tuples within it, all of which hashing visits
_MAX_DEPTH = 32
_TUPLES = (pickle.TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3, pickle.FROZENSET)
_INTEGERS = (pickle.INT, pickle.LONG, pickle.LONG1, pickle.LONG4)
_UNUSED = (pickle.BYTEARRAY8, pickle.EXT1, pickle.EXT2, pickle.EXT4)
_Base: Any = pickle._Unpickler


class RefusedError(Exception):
    """The pickle names a global that has no replacement."""


class Budget:
    """Limits the steps and bytes spent on a file and the pickles inside it."""

    def __init__(self, file_bytes: int) -> None:
        self._steps, self._bytes = MAX_STEPS, file_bytes

    def spend(self, steps: int = 0, content_bytes: int = 0) -> None:
        self._steps, self._bytes = self._steps - steps, self._bytes - content_bytes
        if self._steps < 0 or self._bytes < 0:
            raise ValueError(f"it takes over {MAX_STEPS:,} steps, or unpacks to more than its size")


def load_plain(file: IO[bytes], replacements: Mapping[str, Any], budget: Budget) -> Any:
    """Load one pickle. Objects' state is ignored, and persistent ids are returned as they are."""
    return _Unpickler(_BoundedReader(file), replacements, budget).load()


class _BoundedReader:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, start = file, file.tell()
        self._end = file.seek(0, 2)
        file.seek(start)

    def read(self, size: int) -> bytes:
        if size > self._end - self._file.tell():
            raise EOFError("it ends too soon")
        return self._file.read(size)

    def readline(self) -> bytes:
        return self._file.readline(2**20)


class _Unpickler(_Base):  # type: ignore[misc]
    def __init__(
        self, file: _BoundedReader, replacements: Mapping[str, Any], budget: Budget
    ) -> None:
        super().__init__(file)
        self._replacements, self._budget = replacements, budget
        self._tuples: dict[int, tuple[int, int, object]] = {}  # weight, depth, and itself
        self.dispatch = _STEPS

    def find_class(self, module: str, name: str) -> Any:
        full = f"{module[:100]}.{name[:100]}"
        if full not in self._replacements:
            raise RefusedError(full)
        return self._replacements[full]

    def persistent_load(self, identity: object) -> object:
        return identity

    def check_tuple(self) -> None:
        made = self.stack[-1]
        parts = [self._tuples.get(id(part), (1, 0, None)) for part in made]
        weight, depth = sum(p[0] for p in parts), max((p[1] for p in parts), default=0) + 1
        if weight > _MAX_WEIGHT or depth > _MAX_DEPTH:
            raise ValueError("its tuples nest too deeply")
        self._budget.spend(weight)
        self._tuples[id(made)] = weight + 1, depth, made

    def check_integer(self) -> None:
        if (bits := abs(self.stack[-1]).bit_length()) > 128:
            raise ValueError("it holds an integer of over 128 bits")
        self._budget.spend(100 * (bits > 60))  # as keys, many such can share one hash

    def charge_reuse(self) -> None:
        """Charge for a reused tuple, since each use may hash it again."""
        self._budget.spend(self._tuples.get(id(self.stack[-1]), (0, 0, None))[0])


def _make_step(code: int) -> Callable[[_Unpickler], None]:
    key = bytes([code])
    act = (lambda self: self.stack.pop()) if key == pickle.BUILD else _Base.dispatch.get(code)
    checks = {
        _TUPLES: _Unpickler.check_tuple,
        _INTEGERS: _Unpickler.check_integer,
        (pickle.GET, pickle.BINGET, pickle.LONG_BINGET, pickle.DUP): _Unpickler.charge_reuse,
    }
    check = next((check for keys, check in checks.items() if key in keys), None)

    def step(self: _Unpickler) -> None:
        if act is None or key in _UNUSED:
            raise ValueError(f"it has the unknown instruction {code}")
        self._budget.spend(1)
        act(self)
        if check:
            check(self)

    return step


_STEPS = {code: _make_step(code) for code in range(256)}
