"""Small parts of messages."""

import shlex
from pathlib import Path


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(path: Path | str) -> str:
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
