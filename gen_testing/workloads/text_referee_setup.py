"""Set the text referee up on a workload's labelled images."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import torch

from gen_testing.data.collection import ImageCollection
from gen_testing.referees.feature_referee import MIN_EXAMPLES
from gen_testing.referees.image_text import ImageTextModel
from gen_testing.referees.options import RefereeOptions
from gen_testing.referees.text_referee import Labelled, TextReferee, fit_text_referee, write_texts
from gen_testing.utils.progress import set_activity

_CHECKED = 300  # labelled images, or more where the classes are many
_MAX_CHECKED = 1000


class Checked(NamedTuple):
    """The labelled images on which the referee is checked."""

    images: ImageCollection
    labelled: Labelled


def set_up_text_referee(
    options: RefereeOptions,
    names: Sequence[str],
    images: ImageCollection | None,
    device: torch.device,
) -> TextReferee:
    """Load the model, and check it on those of `images` that have a label."""
    texts = write_texts(names, options)
    set_activity(f"loading the referee's model, {options.model}")
    model = ImageTextModel(options.model, device)
    checked = images and read_checked(images, model)
    set_activity("fitting the referee")
    return fit_text_referee(model, names, texts, checked.labelled if checked else None)


def read_checked(images: ImageCollection, model: ImageTextModel) -> Checked | None:
    """Take a random sample of the labelled images, with a few of every class."""
    images = images.select(lambda item: item.label is not None and not item.has_referees_label)
    images = images.shuffled()
    classes = len({item.label for item in images.items})
    if not classes:
        return None
    per_class = min(max(_MAX_CHECKED // classes, 1), MIN_EXAMPLES)
    covering = {item.name for item in images.take_per_class(per_class).items[:_MAX_CHECKED]}
    others = (item.name for item in images.items if item.name not in covering)
    wanted = covering.union(islice(others, max(_CHECKED - len(covering), 0)))
    images = images.select(lambda item: item.name in wanted and images.is_readable(item))
    if images.labels is None or not len(images):
        return None
    features = model.embed_whole(images)
    return Checked(images, Labelled(features, images.labels, images.units))
