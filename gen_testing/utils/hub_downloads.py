"""Download files from Hugging Face into its own cache, under our time limit and offline switch."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from gen_testing.errors import InputError, one_line
from gen_testing.utils import cache
from gen_testing.utils.log import note
from gen_testing.utils.model_files import sha256_of

MAX_FILE_BYTES = 50 * 2**30
_ANNOUNCED_BYTES = 10**7
_COMMIT = re.compile(r"[0-9a-f]{40}")
_SHA256 = re.compile(r"[0-9a-f]{64}")
_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"


class Pin(NamedTuple):
    commit: str
    sha256: str  # of model.safetensors


# The models that the product downloads by itself.
PINNED = {
    "facebook/dinov2-small": Pin(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "google/siglip-base-patch16-224": Pin(
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
    ),
    "timm/resnet18.a1_in1k": Pin(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
}


class Repository:
    """A model on Hugging Face, named OWNER/NAME or OWNER/NAME@REVISION.

    All its files come from one commit, and so lie below one folder. A branch is looked up once, and
    if that fails, the commit that the cache has for it is used.
    """

    def __init__(self, name: str, *, offline: bool = False) -> None:
        self.name, _, revision = name.partition("@")
        self._revision = revision or "main"
        self._failure: Exception | None = None  # after one, the server is not asked again
        if offline or cache.is_offline():
            self._failure = OSError("GEN_TESTING_OFFLINE is set")

    def download(self, *alternatives: str) -> Path:
        """Return the path of the first of these files that the model has."""
        path = self._find_cached(alternatives) if _COMMIT.fullmatch(self._revision) else None
        if path is None and self._failure is None:
            path = self._fetch_first(alternatives)
        if path is None and self._failure is not None:
            path = self._find_cached(alternatives)
        if path is None:
            raise InputError(self._explain(alternatives[0])) from self._failure
        depth = max((file.count("/") for file in alternatives if path.match(file)), default=0)
        self._revision = path.parents[depth].name
        return path

    def _find_cached(self, files: tuple[str, ...]) -> Path | None:
        import huggingface_hub as hub

        for file in files:
            cached = hub.try_to_load_from_cache(self.name, file, revision=self._revision)
            if isinstance(cached, str):
                return Path(cached)
        return None

    def _fetch_first(self, files: tuple[str, ...]) -> Path | None:
        for file in files:
            try:
                return self._fetch(file)
            except InputError:
                raise
            except Exception as error:  # the hub's errors come from whichever HTTP library it uses
                if not _is_missing_file(error):
                    self._failure = error
                    break
        return None

    def _fetch(self, file: str) -> Path:
        import huggingface_hub as hub
        from huggingface_hub.file_download import repo_folder_name
        from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

        url = hub.hf_hub_url(self.name, file, revision=self._revision)
        metadata = hub.get_hf_file_metadata(url, timeout=cache.SILENCE_SECONDS)
        etag = metadata.etag or ""
        if not metadata.commit_hash or not re.fullmatch(r"[\w-]+", etag):
            raise OSError("the answer is not Hugging Face's")
        folder = repo_folder_name(repo_id=self.name, repo_type="model")
        blob = Path(hub.constants.HF_HUB_CACHE, folder, "blobs", etag)
        cached = hub.try_to_load_from_cache(self.name, file, revision=metadata.commit_hash)
        # The hub's client retries a silent server for minutes. So we fetch the content, and the
        # client only enters it into the cache.
        if not isinstance(cached, str) and not blob.is_file():
            if (metadata.size or 0) >= _ANNOUNCED_BYTES:
                note(f"Downloading {self.name}, once: {(metadata.size or 0) / 1e6:,.0f} MB.")
            cache.fetch(
                url,
                blob,
                f"sha256:{etag}" if _SHA256.fullmatch(etag) else "",
                timeout=float(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT") or cache.SILENCE_SECONDS),
                limit=MAX_FILE_BYTES,
                headers=build_hf_headers(),
            )
        return Path(hub.hf_hub_download(self.name, file, revision=self._revision))

    def _explain(self, file: str) -> str:
        from huggingface_hub import errors

        failure = self._failure
        if failure is None:
            return f"{self.name} has no {file} on Hugging Face. Check its name."
        if isinstance(failure, errors.GatedRepoError):
            return (
                f"{self.name} is gated. Accept its terms on its page on Hugging Face, and then "
                f"{_LOG_IN}."
            )
        if isinstance(failure, errors.RevisionNotFoundError):
            return f"{self.name} has no revision {self._revision!r}. Name a commit, tag or branch."
        if _status_of(failure) in (401, 403, 404):
            return (
                f"{self.name} is no file here, and Hugging Face shows no such model. Check its "
                f"name. If it is private, {_LOG_IN}."
            )
        return (
            f"{file} of {self.name} is not in the Hugging Face cache, and cannot be downloaded "
            f"({one_line(failure)}). Go online, or name a folder that holds the model."
        )


def download_from_hub(repository: str, file: str, *, offline: bool = False) -> Path | None:
    """Return a file of a `PINNED` model, or None if it is neither cached nor reachable."""
    pin = PINNED[repository]
    pinned = Repository(f"{repository}@{pin.commit}", offline=True)
    path = _download_or_none(pinned, file)
    if path:
        return path
    # The cache may hold the same weights under another commit.
    latest = Repository(repository, offline=True)
    weights = _download_or_none(latest, "model.safetensors")
    if weights and sha256_of(weights) == pin.sha256 and (weights.parent / file).is_file():
        return weights.parent / file
    return _download_or_none(Repository(f"{repository}@{pin.commit}", offline=offline), file)


def _download_or_none(repository: Repository, file: str) -> Path | None:
    try:
        return repository.download(file)
    except InputError:
        return None


def _status_of(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _is_missing_file(error: Exception) -> bool:
    from huggingface_hub import errors

    is_about_model = isinstance(
        error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError
    )
    return _status_of(error) == 404 and not is_about_model
