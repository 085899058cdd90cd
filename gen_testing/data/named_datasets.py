"""The data sets that can be downloaded by name."""

from pathlib import Path

from gen_testing.errors import InputError, suggest
from gen_testing.utils.cache import cache_folder, download
from gen_testing.utils.paths import as_path

DOWNLOAD = "download:"
NAMES = ("mnist", "fashion-mnist", "cifar10")

_CIFAR10 = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
_CIFAR10_MD5 = "md5:c32a1d4ab5d03f1284b67883e8d87530"


def resolve_data_spec(name: str, folder: Path = Path()) -> str:
    """Return a name that works from any directory. A local folder wins over a named data set."""
    path = folder / as_path(name)
    if name.startswith(DOWNLOAD) or (name.lower() in NAMES and not path.exists()):
        return DOWNLOAD + name.removeprefix(DOWNLOAD).lower()
    return str(path.absolute())


def fetch(name: str) -> Path:
    """Download the data set if necessary, and return its folder or archive."""
    if name not in NAMES:
        raise InputError(f"There is no downloadable data set {name!r}. {suggest(name, NAMES)}")
    folder = cache_folder() / "data" / name
    if name == "cifar10":
        return download([_CIFAR10], folder / _CIFAR10.rpartition("/")[2], _CIFAR10_MD5)

    from torchvision.datasets import MNIST, FashionMNIST  # they keep the mirrors and checksums

    source = MNIST if name == "mnist" else FashionMNIST
    for file, md5 in source.resources:
        download([mirror + file for mirror in source.mirrors], folder / file, f"md5:{md5}")
    return folder
