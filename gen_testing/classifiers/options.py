"""The `[classifier]` and `[referee]` sections: settings that a model's file does not contain."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt

from gen_testing.classifiers.scalings import parse_preprocessing
from gen_testing.data.framing import Frame
from gen_testing.errors import InputError
from gen_testing.utils.class_names import make_readable, name_labels
from gen_testing.utils.config_types import AnyCase, AsList, Section

Layout = Literal["nchw", "nhwc", "nhw", "flat", "flat-hwc"]
Interpolation = Literal[
    "bilinear", "bicubic", "box", "lanczos", "nearest", "opencv-linear", "opencv-cubic"
]
OutputKind = Literal[
    "auto",
    "logits",
    "log-probabilities",
    "probabilities",
    "sigmoids",
    "proportions",
    "uint8-probabilities",
    "int8-probabilities",
]


def _check_channel_count(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) not in (1, 3):
        raise ValueError("must be one number, or one for each of three channels")
    return values


def _check_range(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) != 2 or values[0] == values[1]:
        raise ValueError("must be the values of black and of white, such as [0, 255] or [-1, 1]")
    return values


def _expand_size(values: tuple[int, ...]) -> tuple[int, ...]:
    return values if len(values) == 2 else values * 2


def _normalize_channels(value: Any) -> Any:
    word = str(value).strip().lower()
    return {"gray": "grey", "1": "grey", "3": "rgb"}.get(word, word)


def _check_labels(value: Any) -> Any:
    def is_label(item: Any) -> bool:
        return isinstance(item, int | str) and not isinstance(item, bool)

    if isinstance(value, dict):
        value = {str(k): v if isinstance(v, list | tuple) else [v] for k, v in value.items()}
    lists = value.values() if isinstance(value, dict) else [value]
    if not value or not all(isinstance(v, list | tuple) and all(map(is_label, v)) for v in lists):
        raise ValueError(
            "must list a class for each of the model's labels, or be a table such as "
            '{ cat = "281-285", dog = [207, 208] }'
        )
    return value


def _check_rivals(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        parse_preprocessing(name)
    return names


_Label = StrictInt | str
_Sides = tuple[Annotated[int, Field(ge=1, le=4096)], ...]
_Size = Annotated[_Sides, AsList, Field(min_length=1, max_length=2), AfterValidator(_expand_size)]
_Deviations = tuple[Annotated[float, Field(gt=0)], ...]


class ClassifierOptions(Section):
    """A key that is None takes its value from the model, or else the simplest default."""

    file: str | None = None
    range: Annotated[tuple[float, ...], AsList, AfterValidator(_check_range)] | None = None
    mean: Annotated[tuple[float, ...], AsList, AfterValidator(_check_channel_count)] | None = None
    std: Annotated[_Deviations, AsList, AfterValidator(_check_channel_count)] | None = None
    standardise: bool | None = None  # each image, by its own mean and deviation
    resize: _Size | None = None
    interpolation: Annotated[Interpolation, AnyCase] | None = None
    fit: Annotated[Literal["crop", "stretch", "pad"], AnyCase] | None = None  # of photos
    crop_from: _Size | None = None  # photos get this size, and `resize` is cut from the centre
    crop_rounding: Annotated[Literal["nearest", "down"], AnyCase] | None = None  # of that cut
    channels: (
        Annotated[Literal["grey", "rgb", "bgr"], BeforeValidator(_normalize_channels)] | None
    ) = None
    layout: Annotated[Layout, AnyCase] | None = None
    output: _Label | None = None
    outputs: Annotated[OutputKind, AnyCase] = "auto"
    labels: (
        Annotated[
            tuple[_Label, ...] | dict[str, tuple[_Label, ...]], BeforeValidator(_check_labels)
        ]
        | None
    ) = None
    label_names: Annotated[tuple[str, ...], Field(min_length=1)] | None = None  # in its order
    # Other preprocessings that the model may take. A find must be wrong under each of them.
    rivals: Annotated[tuple[str, ...], AfterValidator(_check_rivals)] = ()

    @property
    def states_scaling(self) -> bool:
        return bool(self.range or self.mean or self.std or self.standardise)

    def describe(self) -> dict[str, Any]:
        """Return the keys that results show under `preprocessing`."""
        return self.model_dump(mode="json", exclude={"file", "label_names"})

    def name_classes(self, names: Sequence[str]) -> tuple[str, ...]:
        """Return the classes' readable names. One that has only a number takes its label's name."""
        is_numbered = all(map(str.isdecimal, names)) and sorted(names) != list("0123456789")
        if not is_numbered or not self.label_names or isinstance(self.labels, dict):
            return make_readable(tuple(names))
        own = name_labels(self.label_names, len(self.label_names))
        classes = self.labels or range(len(own))
        uses = Counter(classes)
        by_class = {each: name for each, name in zip(classes, own, strict=False) if uses[each] == 1}
        return tuple(by_class.get(number, name) for number, name in enumerate(names))

    def replace(self, **values: Any) -> "ClassifierOptions":
        return ClassifierOptions.model_validate(self.model_dump() | values)

    def frame(self, size: tuple[int, ...], channels: int) -> Frame:
        """Return how photos are brought to a height and width for this classifier."""
        height, width = size
        first_height, first_width = self.crop_from or size
        if first_height < height or first_width < width:
            raise InputError(
                f"classifier.crop_from is {first_height}×{first_width}, which is smaller than the "
                f"{height}×{width} input that is cut from it. Make it at least that large, or "
                "leave it out."
            )
        fit = self.fit or "crop"
        interpolation = self.interpolation or "bilinear"
        if interpolation == "lanczos" and not self.crop_from:  # as stored scans have it
            return Frame(height, width, channels, fit, interpolation)
        first = (first_height, first_width)
        rounding = self.crop_rounding or "nearest"
        return Frame(height, width, channels, fit, interpolation, first, rounding)
