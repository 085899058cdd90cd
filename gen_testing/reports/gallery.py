"""Which images the page shows, and how they get into it."""

import io
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice, zip_longest

from PIL import Image

from gen_testing.images import data_uri
from gen_testing.reports.counts import Candidate
from gen_testing.store.reader import Store

_SHOWN_PIXELS = 112  # small images are enlarged by a whole factor, to at most this
_LARGEST = 176  # larger images are shown at this size, and as JPEG to keep the page small
_PAGE_BYTES = 10 * 2**20
_CARDS_PER_ARM = 60


def choose_display_size(size: int) -> int:
    return min(size * max(_SHOWN_PIXELS // size, 2 if size <= 96 else 1), _LARGEST)


def encode_picture(store: Store, image: str, size: int) -> str:
    if size <= _LARGEST:
        return data_uri(store.png(image))
    content, picture = io.BytesIO(), Image.fromarray(store.pixels(image).squeeze())
    picture.thumbnail((2 * _LARGEST, 2 * _LARGEST), Image.Resampling.LANCZOS)
    picture.save(content, "JPEG", quality=90, subsampling=0)
    return data_uri(content.getvalue(), "jpeg")


def count_cards_per_arm(arms: int, shape: Sequence[int]) -> int:
    side = max(shape[:2])
    image_bytes = side**2 * shape[2] if side <= _LARGEST else min(side, 2 * _LARGEST) ** 2 // 2
    card_bytes = 4 * image_bytes + 1500  # three images, in base 64
    return min(max(_PAGE_BYTES // (card_bytes * arms), 1), _CARDS_PER_ARM)


def choose_candidates(candidates: Sequence[Candidate], limit: int) -> list[Candidate]:
    """The lowest seeds of each class in turn. Nothing is picked for how it looks."""
    by_class = defaultdict(list)
    for candidate in candidates:
        by_class[candidate.label].append(candidate)
    turns = (c for turn in zip_longest(*by_class.values()) for c in turn if c is not None)
    return sorted(islice(turns, limit), key=lambda candidate: candidate.recipe.seed)
