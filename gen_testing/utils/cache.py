"""The user's cache folder, and downloads into it."""

import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from gen_testing.errors import InputError, one_line, writing_to
from gen_testing.utils.atomic import atomic_path, remove_stale_partials
from gen_testing.utils.log import note

MAX_DOWNLOAD_BYTES = 4 * 2**30
SILENCE_SECONDS = 15  # a server that sends nothing for this long counts as unreachable


def cache_folder() -> Path:
    from cuda_ops import _build  # late, since it imports torch

    return _build.cache_folder()


def is_offline() -> bool:
    return os.environ.get("GEN_TESTING_OFFLINE", "").lower() not in ("", "0", "false", "no", "off")


class _LimitedProgress(tqdm):  # type: ignore[misc]
    """A progress bar that stops a download at the size limit."""

    def update(self, n: int = 1) -> None:
        super().update(n)
        if max(self.n, self.total or 0) > MAX_DOWNLOAD_BYTES:
            raise OSError("it is over the limit of 4 GiB")


def download(urls: Sequence[str], path: Path, checksum: str = "") -> Path:
    """Fetch `path` from the first mirror that answers, unless it is there. It appears whole.

    `checksum` is an algorithm and the start of its digest, as in "md5:c32a".
    """
    if path.is_file():
        return path
    import pooch

    cause, (algorithm, _, digest) = "GEN_TESTING_OFFLINE is set", checksum.partition(":")
    for url in () if is_offline() else urls:
        with writing_to(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            remove_stale_partials(path.parent)
        note(f"Fetching {url}")
        stream = sys.stderr if sys.stderr.isatty() else io.StringIO()
        try:
            with (
                atomic_path(path) as partial,
                _LimitedProgress(file=stream, unit="B", unit_scale=True, leave=False) as bar,
            ):
                bar.total = 1  # pooch takes a bar without a total for no bar
                pooch.HTTPDownloader(bar, 2**18, timeout=SILENCE_SECONDS)(url, str(partial), None)
                if digest and not pooch.file_hash(partial, algorithm).startswith(digest):
                    raise OSError("its checksum is wrong")
            return path
        except (OSError, ValueError) as error:
            cause = one_line(error)
    raise InputError(
        f"Cannot download {urls[0]} ({cause}). Try again, or fetch it elsewhere and save it "
        f"as {path}."
    )


def download_from_hub(repository: str, file: str, *, offline: bool = False) -> Path | None:
    """Return a file of a Hugging Face model, or None if it is neither cached nor reachable."""
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(repository, file)
    if isinstance(cached, str) or offline or is_offline():
        return Path(cached) if isinstance(cached, str) else None
    try:
        # One short request first, because a download retries for a long time.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, file), timeout=SILENCE_SECONDS)
        return Path(hub.hf_hub_download(repository, file))
    except Exception:  # the hub's errors come from whichever HTTP library it uses
        return None
