"""Group photos into units: a photo with its copies and its burst."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy import fft, sparse
from scipy.spatial import KDTree

from gen_testing.data import thumbnails
from gen_testing.data.thumbnails import CHROMA_SIDE, MIN_DETAIL, SIDE

_FINGERPRINT = np.dtype(
    [
        ("digest", np.uint8, 16),
        ("side", np.uint8),  # the shorter one, up to 255
        ("grey", np.uint8, (SIDE, SIDE)),
        ("chroma", np.uint8, (CHROMA_SIDE, CHROMA_SIDE, 2)),
    ]
)
_FREQUENCIES = 5  # a side, of the cosine transform by which neighbours are looked up
_NEIGHBOURS = 3
_BATCH_SIZE = 256
_MIN_RARER = 5  # photos outside a unit's commonest class; fewer may be wrong labels
_CHECKED_PAIRS = 32

Rows = NDArray[np.int64]
_Records = NDArray[np.void]  # of `_FINGERPRINT`


def fingerprint(image: Image.Image) -> bytes:
    """Return 989 bytes for `find_units`: a digest of the pixels, their size and a thumbnail.

    Args:
        image: An upright 8-bit image of any size, grey or colour.
    """
    image = image.convert("RGB")
    digest = hashlib.blake2b(repr(image.size).encode(), digest_size=16)
    digest.update(image.tobytes())
    thumbnail = image.resize((SIDE, SIDE), Image.Resampling.LANCZOS, reducing_gap=4)
    thumbnail = thumbnail.convert("YCbCr")
    grey = np.asarray(thumbnail)[:, :, 0]
    chroma = np.asarray(thumbnail.reduce(SIDE // CHROMA_SIDE))[:, :, 1:]
    side = min(*image.size, 255)
    return digest.digest() + bytes([side]) + grey.tobytes() + chroma.tobytes()


def find_units(fingerprints: Sequence[bytes], labels: Rows | None = None) -> NDArray[np.int64]:
    """Return, for each image, the lowest index in its unit.

    A unit is a photo with its exact, re-encoded and resized copies, and the frames of its burst.
    Frames that are linked through others, as in a video, are one unit. Mirrored copies, and crops
    of more than about a tenth, are not recognised. It needs about 2 KB of memory an image.

    With `labels`, the photos of a fixed camera stay apart, if their classes are mixed.
    """
    originals = find_identical(fingerprints)
    if not originals.any():
        return originals
    units = originals

    records = np.frombuffer(b"".join(fingerprints), _FINGERPRINT)
    has_detail, descriptors = _describe(records)
    rows = np.unique(units[has_detail])
    queries = rows
    # The nearest neighbours of a frame may all be in its own part of a long burst. So the search
    # is repeated with half of each unit, until one frame of each is left.
    while len(rows) > 1:
        pairs = _nearest_pairs(descriptors, rows, queries)
        pairs = pairs[units[pairs[:, 0]] != units[pairs[:, 1]]]
        units = _merge(units, _matching_pairs(records, pairs))

        remaining = _halve_units(rows, units)
        if len(remaining) == len(rows):
            break
        is_in_halved_unit = np.isin(units[remaining], units[np.setdiff1d(rows, remaining)])
        queries = remaining[is_in_halved_unit]
        rows = remaining
    if labels is None:
        return units
    fixed_scenes = _find_fixed_scenes(records, units, np.unique(originals), labels)
    return np.where(np.isin(units, fixed_scenes), originals, units)


def find_identical(fingerprints: Sequence[bytes]) -> NDArray[np.int64]:
    """Return, for each image, the lowest index among those with the same pixels."""
    first_seen: dict[bytes, int] = {}
    rows = [first_seen.setdefault(item, row) for row, item in enumerate(fingerprints)]
    return np.array(rows, np.int64)


def _find_fixed_scenes(records: _Records, units: Rows, distinct: Rows, labels: Rows) -> list[int]:
    """List the units in which what decides the class is too small to show in a thumbnail.

    There, photos of different classes often match. In a video that moves from one class
    to another, only the frames at the change do.
    """
    members = defaultdict(list)
    for row in distinct.tolist():
        members[int(units[row])].append(row)
    scenes = []
    for unit, listed in members.items():
        if len(listed) <= _MIN_RARER:
            continue
        rows = np.array(listed)
        is_rarer = labels[rows] != np.bincount(labels[rows]).argmax()
        if is_rarer.sum() < _MIN_RARER:
            continue
        rng = np.random.default_rng(0)
        ends = [rng.choice(rows[side], _CHECKED_PAIRS) for side in (is_rarer, ~is_rarer)]
        if 4 * len(_matching_pairs(records, np.column_stack(ends))) >= _CHECKED_PAIRS:
            scenes.append(unit)
    return scenes


def _describe(records: _Records) -> tuple[NDArray[np.bool_], NDArray[np.float32]]:
    """Return which images have detail, and their lowest frequencies as unit vectors."""
    has_detail = np.empty(len(records), bool)
    descriptors = np.empty((len(records), _FREQUENCIES**2 - 1), np.float32)
    for batch in _batches(len(records)):
        grey = _grey(records[batch])
        has_detail[batch] = thumbnails.measure_detail(grey).numpy() >= MIN_DETAIL
        spectra = fft.dctn(grey.numpy(), axes=(1, 2))[:, :_FREQUENCIES, :_FREQUENCIES]
        without_mean = spectra.reshape(len(grey), -1)[:, 1:]
        lengths = np.linalg.norm(without_mean, axis=1, keepdims=True)
        descriptors[batch] = without_mean / (lengths + 1e-6)
    return has_detail, descriptors


def _nearest_pairs(descriptors: NDArray[np.float32], rows: Rows, queries: Rows) -> Rows:
    """Return N×2 pairs of a query and one of its approximately nearest rows, each pair once."""
    count = min(_NEIGHBOURS + 1, len(rows))  # a query is its own nearest row
    _, nearest = KDTree(descriptors[rows]).query(descriptors[queries], k=count, eps=1)
    pairs = np.column_stack([np.repeat(queries, count), rows[nearest.ravel()]])
    return np.unique(np.sort(pairs, axis=1), axis=0)


def _matching_pairs(records: _Records, pairs: Rows) -> Rows:
    alike = _select_pairs(records, pairs, _have_same_colours)  # first, since it is far quicker
    return _select_pairs(records, alike, _are_same_picture)


def _select_pairs(
    records: _Records, pairs: Rows, test: Callable[[_Records, _Records], torch.Tensor]
) -> Rows:
    is_kept = np.empty(len(pairs), bool)
    for batch in _batches(len(pairs)):
        is_kept[batch] = test(records[pairs[batch, 0]], records[pairs[batch, 1]]).numpy()
    return pairs[is_kept]


def _have_same_colours(first: _Records, second: _Records) -> torch.Tensor:
    return thumbnails.has_same_colours(_chroma(first), _chroma(second))


def _are_same_picture(first: _Records, second: _Records) -> torch.Tensor:
    sides = torch.from_numpy(np.minimum(first["side"], second["side"]))
    return thumbnails.is_same_picture(_grey(first), _grey(second), sides)


def _merge(units: Rows, pairs: Rows) -> Rows:
    """Join the units of each pair, under the lowest index."""
    ends = units[pairs].T
    graph = sparse.coo_array((np.ones(len(pairs)), tuple(ends)), shape=(len(units), len(units)))
    _, components = sparse.csgraph.connected_components(graph, directed=False)
    _, lowest = np.unique(components, return_index=True)
    return np.asarray(lowest[components[units]], np.int64)


def _halve_units(rows: Rows, units: Rows) -> Rows:
    """Return the first, third, fifth and so on of the rows in each unit."""
    ordered = rows[np.argsort(units[rows], kind="stable")]
    unit_starts = np.searchsorted(units[ordered], units[ordered])
    places = np.arange(len(ordered)) - unit_starts
    return np.sort(ordered[places % 2 == 0])


def _batches(count: int) -> Iterator[slice]:
    return (slice(start, start + _BATCH_SIZE) for start in range(0, count, _BATCH_SIZE))


def _grey(records: _Records) -> torch.Tensor:
    return torch.from_numpy(records["grey"].astype(np.float32))


def _chroma(records: _Records) -> torch.Tensor:
    return torch.from_numpy(records["chroma"].astype(np.float32) - 128)
