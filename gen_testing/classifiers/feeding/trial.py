"""Try a model on images in several ways, and remember its answers."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.preprocessing import InputShapeError, declared_image_shape
from gen_testing.data.collection import ImageCollection, Item
from gen_testing.data.framing import Frame
from gen_testing.errors import InputError
from gen_testing.images import Pixels

Logs = NDArray[np.float32]  # a row for each image, with the log-probability of each label

SMALL_SIDE = 64
MAX_IMAGES = 256
_MAX_SMALL_IMAGES = 1024
_USUAL_SIDES = (224, 299, 256, 128, 96, 64, 32, 28)
_MAX_OWN_SIDE = 224  # larger photos are not tried at their own size first
_CHUNK = 32
_KEPT_BYTES = 2**26
_OVERHEAD_BYTES = 1000
_TINY = 1e-100


class Trial:
    """One model and some images. A way of feeding them is a `ClassifierOptions`.

    Photos are brought to the way's size by its framing. With `as_they_are`, the images are of one
    size and go to the classifier whole, as generated images do.
    """

    def __init__(
        self,
        adapter: Adapter,
        images: ImageCollection,
        channels: int | None,
        *,
        as_they_are: bool,
        max_images: int = MAX_IMAGES,
    ) -> None:
        self.adapter = adapter
        self.images = images
        self.as_they_are = as_they_are
        self._max_images = max_images
        self.first = list(islice(filter(images.is_readable, images.items), _CHUNK))
        if not self.first:
            reason = next(iter(images.unreadable.values()), "it is empty")
            raise InputError(
                f"{images.name} holds no image that can be read ({reason}). Check the path, or "
                "convert the files to JPEG or PNG."
            )
        self.sizes = images.with_items(self.first).read_sizes()
        self.channels = channels or self._count_channels()
        self._classifiers: dict[tuple[object, ...], Classifier] = {}
        self._pixels: dict[str, dict[Frame, Pixels]] = {}
        self._room = _KEPT_BYTES
        self._logs: dict[tuple[Frame, ClassifierOptions], dict[str, Logs]] = {}

    def list_items(
        self, way: ClassifierOptions, classes: set[int] | None, limit: int | None = None
    ) -> list[Item]:
        """Return the images that may serve as evidence: one of each unit, up to a limit."""
        is_small = max(way.resize or self.sizes[0]) <= SMALL_SIDE
        known = (item for item in self.images.items if classes is None or item.label in classes)
        readable = filter(self.images.is_readable, known)
        most = _MAX_SMALL_IMAGES if is_small else self._max_images
        items = list(islice(readable, limit or most))
        if self.as_they_are or not items:
            return items
        units = self.images.with_items(items).units
        return [items[row] for row in np.unique(units)]

    def frame(self, way: ClassifierOptions) -> Frame:
        if self.as_they_are:
            return Frame(*self.sizes[0], self.channels)
        channels = 1 if way.channels == "grey" else self.channels
        return way.frame(way.resize or self.sizes[0], channels)

    def read(self, way: ClassifierOptions, items: Sequence[Item]) -> Pixels:
        return self.images.with_items(items).load(self.frame(way))[1]

    def classifier(self, way: ClassifierOptions) -> Classifier:
        """Return the model fed in this way, with a class for each of its labels."""
        key = (self.frame(way).shape, way.resize, way.channels == "grey")
        if key not in self._classifiers:
            sample = self.read(way, self.first[:2])
            self._classifiers[key] = Classifier(self.adapter, way, None, sample)
        built = self._classifiers[key]
        keys = way.model_dump(exclude={"outputs", "layout"})
        return built.with_options(**keys, layout=way.layout or built.options.layout)

    def find_shape(self, way: ClassifierOptions, usual_side: int | None) -> ClassifierOptions:
        """Fill in the first usual size and channels on which the model runs."""
        errors = []
        for size in [way.resize] if way.resize else self.list_sizes(usual_side):
            for channels in [way.channels] if way.channels else self._list_channels():
                shaped = way.replace(resize=size, channels=channels)
                try:
                    self.classifier(shaped)
                except InputShapeError as error:
                    errors.append(error)
                else:
                    return shaped
        raise errors[0]

    def list_sizes(self, usual_side: int | None = None) -> list[tuple[int, int]]:
        """List the input sizes for a model that states none, the likeliest first."""
        _, height, width = self._declared_shape
        sizes = [(side, side) for side in _USUAL_SIDES]
        if len(set(self.sizes)) == 1:
            is_likely = self.as_they_are or max(self.sizes[0]) <= _MAX_OWN_SIDE
            sizes.insert(0 if is_likely else len(sizes), self.sizes[0])
        if usual_side:
            sizes.insert(0, (usual_side, usual_side))
        return list(dict.fromkeys((height or rows, width or columns) for rows, columns in sizes))

    def measure(self, ways: Sequence[ClassifierOptions], items: Sequence[Item]) -> list[Logs]:
        """Return the answers under each way. All labels are equally likely where one fails."""
        for start in range(0, len(items), _CHUNK):
            chunk = items[start : start + _CHUNK]
            for way, logs in zip(ways, self.classify(ways, chunk, may_fail=True), strict=True):
                names = (item.name for item in chunk)
                self._get_logs(way).update(zip(names, logs, strict=True))
        return [np.stack([logs for _, logs in self._get_known(way, items)]) for way in ways]

    def classify(
        self, ways: Sequence[ClassifierOptions], items: Sequence[Item], *, may_fail: bool = False
    ) -> list[Logs]:
        """Classify a few readable images, using the answers that `measure` has kept."""
        answers = [dict(self._get_known(way, items)) for way in ways]
        unknown = [way for way, known in zip(ways, answers, strict=True) if len(known) < len(items)]
        new = [item for item in items if any(item.name not in known for known in answers)]
        frames = list(dict.fromkeys(map(self.frame, unknown)))
        framed = {item.name: self.read_frames(item, frames) for item in new}
        for way, known in zip(ways, answers, strict=True):
            names = [name for name in framed if name not in known]
            if names:
                place = frames.index(self.frame(way))
                pixels = np.stack([framed[name][place] for name in names])
                known.update(zip(names, self._compute_logs(way, pixels, may_fail), strict=True))
        return [np.stack([known[item.name] for item in items]) for known in answers]

    def _get_logs(self, way: ClassifierOptions) -> dict[str, Logs]:
        """Return the kept answers by image. Ways share them if one only spells out a default."""
        frame = self.frame(way)
        if not self.as_they_are:
            way = way.model_copy(update=dict.fromkeys(("fit", "crop_from", "interpolation")))
        return self._logs.setdefault((frame, way), {})

    def _get_known(self, way: ClassifierOptions, items: Sequence[Item]) -> list[tuple[str, Logs]]:
        kept = self._get_logs(way)
        return [(item.name, kept[item.name]) for item in items if item.name in kept]

    def read_frames(self, item: Item, frames: Sequence[Frame]) -> list[Pixels]:
        """Return a readable image in each frame. The first are kept, since many ways need them."""
        known = self._pixels.get(item.name, {})
        new = [frame for frame in frames if frame not in known]
        framed = self.images.read_item(item, new)
        if framed is None:
            raise InputError(f"{item.name} has changed meanwhile. Run the command again.")
        known = known | dict(zip(new, framed, strict=True))
        self._room -= sum(pixels.nbytes + _OVERHEAD_BYTES for pixels in framed)
        if self._room > 0:
            self._pixels[item.name] = known
        return [known[frame] for frame in frames]

    def _compute_logs(self, way: ClassifierOptions, pixels: Pixels, may_fail: bool) -> Logs:
        classifier = self.classifier(way)
        try:
            probabilities = classifier.precise_probabilities(pixels)
        except InputError:
            if not may_fail:
                raise
            count = len(classifier.names)  # some models overflow on input that is not theirs
            return np.full((len(pixels), count), -math.log(count), np.float32)
        return np.asarray(np.log(probabilities.clip(min=_TINY)), np.float32)

    @cached_property
    def _declared_shape(self) -> tuple[int | None, ...]:
        shape = self.adapter.shape
        return declared_image_shape(shape and shape[1:]) or (None, None, None)

    def _list_channels(self) -> list[str]:
        declared = self._declared_shape[0]
        if declared:
            return ["grey" if declared == 1 else "rgb"]
        return ["rgb", "grey"] if self.channels == 3 else ["grey", "rgb"]

    def _count_channels(self) -> int:
        if self.as_they_are:
            return int(np.shape(self.first[0].content)[2])  # type: ignore[arg-type]
        _, pixels = self.images.with_items(self.first).load(Frame(16, 16, 3, "stretch"))
        return 3 if np.ptp(pixels, axis=3).max() > 2 else 1  # grey is often saved as RGB
