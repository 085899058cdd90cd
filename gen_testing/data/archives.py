"""List the files of a folder, a zip or a tar archive. Nothing is unpacked under its own name."""

import io
import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from gen_testing.data.decompression import (
    DAMAGE,
    as_damage,
    check_unpacked,
    open_tar,
    open_zip,
    open_zipped,
)
from gen_testing.data.large_arrays import temporary_file
from gen_testing.errors import InputError, one_line, writing_to
from gen_testing.utils.cache import cache_folder

MAX_FILES = 20_000_000
_STRAYS = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "$recycle.bin"}

_MAX_LINKS = 8  # in a row, within a tar


class Entry(NamedTuple):
    name: str  # below the root, with forward slashes
    open: Callable[[], IO[bytes]]

    @property
    def parts(self) -> list[str]:
        return self.name.split("/")

    @property
    def base(self) -> str:
        return self.name.rpartition("/")[2].lower()

    @property
    def folder(self) -> str:
        """The file's folder with a closing slash, or empty at the root."""
        return self.name[: self.name.rfind("/") + 1]


def missing_entry(name: str) -> Entry:
    """Return an entry for a file that a table names and that does not exist."""
    return Entry(name, _open_missing)


def is_missing(entry: Entry) -> bool:
    return entry.open is _open_missing


def _open_missing() -> IO[bytes]:
    raise FileNotFoundError


def file_entry(path: Path, name: str | None = None) -> Entry:
    return Entry(name or path.name, partial(_open_plain, str(path)))


def _open_plain(path: str) -> IO[bytes]:
    file = Path(path)
    if not file.is_file() and file.exists():  # opening a pipe would wait for good
        raise OSError("not a regular file")
    return file.open("rb")


def is_archive(path: Path) -> bool:
    try:
        with as_damage(), nullcontext() if zipfile.is_zipfile(path) else open_tar(path):
            return True
    except DAMAGE:
        return False


@contextmanager
def open_tree(path: Path, encoding: str | None = None) -> Iterator[list[Entry]]:
    """Yield the files in order of name, without hidden and system files.

    `encoding` is that of the names in a zip, if they are not UTF-8.
    """
    with ExitStack() as stack:
        try:
            if path.is_dir():
                files = _folder(path)
            elif zipfile.is_zipfile(path):
                files = _zip(path, stack, encoding)
            else:
                files = _tar(path, stack)
            entries = []
            for count, entry in enumerate(files):
                if count == MAX_FILES:
                    raise InputError(f"{path} has over {MAX_FILES:,} files. Name a part of it.")
                if not any(map(_is_stray, entry.parts)):
                    entries.append(entry)
        except DAMAGE as error:
            fix = "Check its permissions" if path.is_dir() else "Copy or download it again"
            raise InputError(f"{path} cannot be read ({one_line(error)}). {fix}.") from error
        yield sorted(entries, key=lambda entry: entry.name)


def _is_stray(part: str) -> bool:
    return part.startswith((".", "~$")) or part.lower() in _STRAYS


def _folder(root: Path) -> Iterator[Entry]:
    def refuse(error: OSError) -> None:
        raise error

    seen = set()
    for folder, below, files in os.walk(root, onerror=refuse, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:  # a link that leads in a circle, or to a folder that is listed already
            below.clear()
            continue
        seen.add(real)
        below[:] = sorted(name for name in below if not _is_stray(name))
        prefix = Path(folder).relative_to(root)
        yield from (file_entry(Path(folder, name), (prefix / name).as_posix()) for name in files)


def _inside(archive: Path, name: str) -> str:
    parts = name.replace("\\", "/").split("/")
    if ".." in parts or re.match(r"[/\\]|[A-Za-z]:[/\\]", name):
        raise InputError(
            f"{archive} has a path that escapes from it, {name[:200]!r}. Pack the images again "
            "from within their folder."
        )
    return "/".join(part for part in parts if part not in ("", "."))


def _zip(path: Path, stack: ExitStack, encoding: str | None) -> Iterator[Entry]:
    archive = stack.enter_context(open_zip(path, encoding))
    for item in archive.infolist():
        name = _inside(path, item.filename)
        if item.flag_bits & 1:
            raise InputError(f"{path} is encrypted. Unpack it, and name the folder.")
        if not item.filename.endswith(("/", "\\")):
            yield Entry(name, partial(open_zipped, archive, item))


def _tar(path: Path, stack: ExitStack) -> Iterator[Entry]:
    """List a tar's files. They go into one scratch file, since it cannot be read backwards."""
    spool = stack.enter_context(temporary_file())
    packed = path.stat().st_size
    unpacked = 0
    places: dict[str, tuple[int, int]] = {}
    links: dict[str, str] = {}

    def open_file(name: str) -> IO[bytes]:
        for _ in range(_MAX_LINKS):
            name = links.get(name, name)
        return _open_window(spool, *places.get(name, (0, 0)))

    with open_tar(path) as archive:
        for item in archive:
            name = _inside(path, item.name)
            if item.size < 0:
                raise OSError("a header is damaged")
            unpacked += item.size + tarfile.BLOCKSIZE  # a sparse file is more than it stores
            check_unpacked(path, packed, unpacked)
            if item.issym() or item.islnk():
                target = str(Path(name).parent / item.linkname) if item.issym() else item.linkname
                links[name] = _inside(path, os.path.normpath(target))
            elif item.isfile():
                content = archive.extractfile(item)
                assert content is not None
                places[name] = spool.tell(), item.size
                while piece := content.read(2**20):
                    with writing_to(cache_folder()):
                        spool.write(piece)
            else:
                continue
            yield Entry(name, partial(open_file, name))


class _Window(io.RawIOBase):
    """A stretch of another file."""

    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file = file
        self._start = start
        self._size = size
        self._at = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = max((0, self._at, self._size)[whence] + offset, 0)
        return self._at

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._file.seek(self._start + self._at)
        chunk = self._file.read(max(min(len(buffer), self._size - self._at), 0))
        buffer[: len(chunk)] = chunk
        self._at += len(chunk)
        return len(chunk)


def _open_window(file: IO[bytes], start: int, size: int) -> IO[bytes]:
    return io.BufferedReader(_Window(file, start, size))
