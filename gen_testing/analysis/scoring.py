"""Score labelled images with the referee, as the columns of a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gen_testing.config.request import Request
from gen_testing.config.schema import Data, Settings
from gen_testing.data.classes import match_labels
from gen_testing.data.framing import Frame
from gen_testing.data.npz import list_npz
from gen_testing.data.reader import open_data
from gen_testing.errors import InputError
from gen_testing.utils.class_names import UNMAPPED, class_index
from gen_testing.utils.log import note, warn
from gen_testing.utils.model_files import locate
from gen_testing.utils.paths import is_file, prepare_file
from gen_testing.utils.user_code import name_in_spec

_MEMBER_CHECK_IMAGES = 500

Columns = dict[str, NDArray[Any]]


def score_npz(request: Request, file: Path, out: Path, device: str | None) -> Columns:
    """Score the arrays as they are. A number among their labels is a class's index."""
    if not is_file(file):
        raise InputError(f"{file} is not a file. Name an .npz as `gen-testing sample` writes it.")
    images, labels, names, _ = next(iter(list_npz(file, request.settings().data).values()))
    if names:
        classes = _referee_input(request)[0] or names
        request = request.with_keys("data", class_names=classes)
        index = match_labels({names[int(n)] for n in set(labels)}, classes, file)
        labels = [str(index[names[int(label)]]) for label in labels]
    prepare_file(out)
    return score_pixels(request, images, labels, device)


def score_data(request: Request, data: str, out: Path, device: str | None) -> Columns:
    """Score the test split, or else all images, after resizing them to the referee's size."""
    names, size, channels = _referee_input(request)
    options = request.settings().data
    with open_data(data, names, options) as source:
        split = source.held_out_split
        listing = source.listings[split]
        labels = source.read_labels(split)
        request = request.with_keys("data", class_names=source.names)
        prepare_file(out)
        if len(source.listings) > 1:
            note(f"Only the test split of {source.path} is scored.")
        size, channels = source.shape(size, channels)
        frame = Frame(size, size, channels, options.fit)
        images, rows = source.decode(split, list(range(len(labels))), frame)
    columns = score_pixels(request, images, [str(labels[row]) for row in rows], device)
    columns["row"] = np.array(rows)
    if not isinstance(listing.images, np.ndarray):
        columns["file"] = np.array([listing.images[row].name for row in rows])
    return columns


def _referee_input(request: Request) -> tuple[Sequence[str] | None, int | None, int | None]:
    """Return the class names, the image size and the channels that the referee takes, if any."""
    settings = _require_referee(request)
    names = _configured_class_names(request)
    data = settings.data
    spec = settings.referee.file
    if settings.referee.is_text:
        data = data if request.names_config else Data()
        return names, data.image_size, data.channels
    if not spec or name_in_spec(spec):
        if spec and not request.names_config:
            data = Data()  # the default preset's image size does not bind a user's referee
            names = getattr(request.objects.load(spec, "referee"), "class_names", None)
        if not names:
            raise InputError("The referee does not name its classes. Set data.class_names.")
        return names, data.image_size, data.channels

    from gen_testing.referees.feature_referee import is_head_file, load_head
    from gen_testing.referees.networks import load_ensemble

    file = locate(spec)
    if is_head_file(file):
        head = load_head(file).spec
        return names or head.class_names, head.image_shape[0], head.image_shape[2]
    own = load_ensemble(file).spec
    return names or own.class_names, own.image_size, own.channels


def _configured_class_names(request: Request) -> Sequence[str] | None:
    """Return the config's class names, but not the default preset's for a custom referee."""
    is_custom_referee = request.sets("file", "referee") and not request.names_config
    settings = request.stated_settings() if is_custom_referee else request.settings()
    return settings.data.class_names


def score_pixels(
    request: Request, images: Any, classes: Sequence[str], device: str | None
) -> Columns:
    """Score the images, and return the columns of the table of scores."""
    settings = _require_referee(request)

    from gen_testing.classifiers.feeding.problems import is_at_chance
    from gen_testing.referees.ensemble import EnsembleReferee, combine_scores
    from gen_testing.referees.factory import load_referee
    from gen_testing.utils.device import choose_device

    names = _configured_class_names(request)
    if settings.referee.is_text and not names:
        names = _name_classes(classes)
    referee = load_referee(
        settings.referee, names, images[:32], choose_device(device), request.objects
    )
    index = {text: _class_index(text, referee.names) for text in sorted(set(classes))}
    labels = np.array([index[text] for text in classes])
    columns = {"row": np.arange(len(labels)), "class": labels}
    if not isinstance(referee, EnsembleReferee):
        return columns | {"score": referee.scores(images, labels)}
    probabilities, real = referee.probabilities(images)
    accuracy = (probabilities.argmax(axis=1) == labels).mean()
    for text in referee.warn_of_weak_members(
        images[:_MEMBER_CHECK_IMAGES], labels[:_MEMBER_CHECK_IMAGES], accuracy / 2
    ):
        warn(text)
    if len(labels) >= 10 and is_at_chance(accuracy, 1 / len(referee.names)):
        warn(
            f"the referee {referee.name} reads only {accuracy:.0%} of the images as their "
            "class. Check that it is the one for their kind, and that they are not inverted."
        )
    class_probability = probabilities[np.arange(len(labels)), labels]
    return columns | {
        "score": combine_scores(class_probability, real),
        "class_probability": class_probability,
        "real_probability": real,
        "likeliest_class": probabilities.argmax(axis=1),
    }


def _name_classes(classes: Sequence[str]) -> list[str]:
    names = sorted(set(classes))
    if len(names) < 2 or any(map(str.isdecimal, names)):
        raise InputError(
            "The text referee chooses among the names of all the classes. Pass a config that "
            "lists them in data.class_names."
        )
    return names


def _require_referee(request: Request) -> Settings:
    settings = request.settings()
    if not settings.referee.is_named:
        raise InputError(
            "The config names no referee. Make one with `gen-testing train referee`, and name it "
            "with --referee."
        )
    return settings


def _class_index(text: str, names: Sequence[str]) -> int:
    """Return a class's index. A number is always an index, even if the names are numbers too."""
    index = class_index(int(text) if text.isdecimal() else text, names, "`classes`")
    if index == UNMAPPED:
        raise InputError(f"`classes` has an empty entry. Choose within 0-{len(names) - 1}.")
    return index
