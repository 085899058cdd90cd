"""The user's cache folder, and downloads into it."""

import hashlib
import os
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from gen_testing.errors import InputError, one_line, writing_to
from gen_testing.utils.atomic import partial_path, remove_stale_partials
from gen_testing.utils.log import note
from gen_testing.utils.progress import progress

MAX_DOWNLOAD_BYTES = 4 * 2**30
_SILENCE_SECONDS = 20
_MIB = 2**20


def cache_folder() -> Path:
    from cuda_ops import _build  # late, since it imports torch

    return _build.cache_folder()


def is_offline() -> bool:
    return os.environ.get("GEN_TESTING_OFFLINE", "").lower() not in ("", "0", "false", "no", "off")


def download(urls: Sequence[str], path: Path, md5: str | None = None) -> Path:
    """Fetch `path` from the first mirror that answers, unless it is there. It appears whole."""
    if path.is_file():
        return path
    cause = "GEN_TESTING_OFFLINE is set"
    for url in () if is_offline() else urls:
        partial = partial_path(path)
        with writing_to(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            remove_stale_partials(path.parent)
            partial.touch()
        try:
            _fetch(url, partial, md5)
            return partial.replace(path)
        except (OSError, HTTPException, ValueError) as error:
            cause = one_line(error)
        finally:
            partial.unlink(missing_ok=True)
    raise InputError(
        f"Cannot download {urls[0]} ({cause}). Try again, or fetch it elsewhere and save it "
        f"as {path}."
    )


def _fetch(url: str, path: Path, md5: str | None) -> None:
    note(f"Fetching {url}")
    digest, done = hashlib.md5(usedforsecurity=False), 0
    with urlopen(url, timeout=_SILENCE_SECONDS) as reply, path.open("wb") as file:
        size = int(reply.headers.get("Content-Length") or 0)
        with progress("MiB", size // _MIB, show=size > 8 * _MIB) as show:
            while chunk := reply.read(_MIB):
                done += file.write(chunk)
                if max(done, size) > MAX_DOWNLOAD_BYTES:
                    raise OSError("it is over the limit of 4 GiB")
                digest.update(chunk)
                show(done // _MIB, "downloading")
    if done < size:
        raise OSError("the connection broke off")
    if md5 and digest.hexdigest() != md5:
        raise OSError("its checksum is wrong")
