"""Finding weights for a perceptual distance: AlexNet for LPIPS, or else a ResNet-18."""

import socket
import sys
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

from gen_testing.errors import InputError
from gen_testing.utils.cache import is_offline
from gen_testing.utils.log import note
from gen_testing.utils.paths import is_file

LPIPS, FALLBACK = "lpips-alex", "resnet18-features"
ALEXNET_URL = "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"
HOW_TO_ADD = f"For LPIPS, fetch {ALEXNET_URL} and pass it as --alexnet FILE."

_RESNET = ("timm/resnet18.a1_in1k", "model.safetensors")
_SILENCE_SECONDS = 10  # a server that says nothing for this long counts as out of reach


class Metric(NamedTuple):
    name: str
    weights: Path


def find_metric(alexnet: Path | None, *, offline: bool, name: str = LPIPS) -> Metric | None:
    """The metric `name`, if its weights are on disk or can be fetched."""
    if name == LPIPS and alexnet is not None:
        if not is_file(alexnet):
            raise InputError(f"The AlexNet file {alexnet} does not exist. {HOW_TO_ADD}")
        return Metric(LPIPS, alexnet)
    weights = (_alexnet if name == LPIPS else _resnet)(offline or is_offline())
    return Metric(name, weights) if weights else None


def _alexnet(offline: bool) -> Path | None:
    """In torchvision's cache, so that the two share one download."""
    from torch import hub

    path = Path(hub.get_dir(), "checkpoints", ALEXNET_URL.rpartition("/")[2])
    if path.is_file() or offline:
        return path if path.is_file() else None
    note("Fetching AlexNet for LPIPS (233 MB, once)...")
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_SILENCE_SECONDS)  # torch's download takes no timeout of its own
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        checksum = path.stem.rpartition("-")[2]
        hub.download_url_to_file(ALEXNET_URL, str(path), checksum, progress=sys.stderr.isatty())
    except (OSError, HTTPException, RuntimeError):
        note("AlexNet is out of reach; trying ResNet-18 features instead.")
        return None
    finally:
        socket.setdefaulttimeout(before)
    return path


def _resnet(offline: bool) -> Path | None:
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(*_RESNET)
    if isinstance(cached, str) or offline:
        return Path(cached) if isinstance(cached, str) else None
    try:
        # One short question first, because a download retries for a long time.
        hub.get_hf_file_metadata(hub.hf_hub_url(*_RESNET), timeout=_SILENCE_SECONDS)
        return Path(hub.hf_hub_download(*_RESNET))
    except Exception:  # the hub's errors come from whichever HTTP library it uses
        return None
