"""The user's photos that a diffusion model varies: one for each integer, in a random order."""

import hashlib
from collections.abc import Sequence

import numpy as np

from gen_testing.classifiers.classifier import Classifier
from gen_testing.data.collection import ImageCollection
from gen_testing.data.dataset import Dataset
from gen_testing.data.framing import Frame
from gen_testing.images import image_key
from gen_testing.referees.options import RefereeOptions
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.runs.rows import BlockRows, add_image
from gen_testing.sources.diffusion.source import FAMILY, DiffusionSource
from gen_testing.sources.photos import Photo
from gen_testing.sources.recipe import Recipe, Seed

_FEW_ACCEPTED = 0.25
_HASHED = 20  # photos whose contents are part of the hash


def hash_photos(photos: ImageCollection) -> str:
    """Return a hash of which photo each integer stands for."""
    first = [item.hash_content() for item in photos.items[:_HASHED]]
    return hashlib.sha256(f"{photos.hash_listing()} {first}".encode()).hexdigest()


def check_variations(referee: LoadedReferee, varied: Dataset, options: RefereeOptions) -> list[str]:
    """Return a warning if few of the variations would be searched."""
    accepted = referee.accepts(varied.images, varied.labels, options.min_score).mean()
    if accepted >= _FEW_ACCEPTED:
        return []
    return [
        f"Only {accepted:.0%} of the variations clearly show their class to the referee, and no "
        "others are searched. Check that the model draws images like these, or lower "
        "diffusion.variation or referee.min_score."
    ]


def start_from(photo: Photo) -> Recipe:
    return photo.recipe._replace(family=FAMILY)


def add_photo_rows(rows: BlockRows, classifier: Classifier) -> None:
    """Record each photo with its pixels, so that its recipes can be drawn without the data."""
    photos: Sequence[Photo] = rows.block.items
    probabilities = classifier.probabilities(np.stack([photo.pixels for photo in photos]))
    predictions = classifier.predictions(probabilities).tolist()
    rows.tables["photos"] = []
    for photo, predicted, own in zip(photos, predictions, probabilities, strict=True):
        add_image(rows.images, photo.pixels)
        rows.tables["photos"].append(
            {
                "block": rows.block.number,
                "seed": photo.seed.number,
                "class": photo.seed.label,
                "file": photo.file,
                "sha256": photo.sha256,
                "predicted": predicted,
                "confidence": float(own.max()),
            }
        )


def vary_each_once(
    source: DiffusionSource, photos: ImageCollection, frame: Frame, recipes: Sequence[Recipe]
) -> tuple[DiffusionSource, list[Recipe]]:
    """Give each recipe a photo, as far as they last. Of duplicates, only the first is taken."""
    readable, pixels = photos.with_items(photos.items[: len(recipes)]).load(frame)
    rows = np.unique(readable.units, return_index=True)[1].tolist()
    varied = [
        recipe._replace(
            seed=Seed(readable.items[row].label or 0, recipe.seed.number),
            photo=image_key(pixels[row]),
        )
        for recipe, row in zip(recipes, sorted(rows), strict=False)
    ]
    return source.with_photos(pixels), varied
