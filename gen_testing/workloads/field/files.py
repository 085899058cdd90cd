"""Open a run's field photos, and give them their labels."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from itertools import islice

from gen_testing.config.request import Request
from gen_testing.config.schema import Settings
from gen_testing.data.collection import ImageCollection
from gen_testing.data.field import label_field, open_field
from gen_testing.errors import InputError


class FieldFiles:
    """Opens the photos when they are first needed. `stack` closes them."""

    def __init__(self, request: Request, settings: Settings, stack: ExitStack) -> None:
        self._request = request
        self._settings = settings
        self._stack = stack
        self.open: Callable[[], ImageCollection] = cache(self._open)
        self.with_labels: Callable[[Sequence[str] | None], ImageCollection] = cache(self._label)

    def _open(self) -> ImageCollection:
        """Return the photos without labels."""
        place = self._request.name_field(self._settings)
        if place is None:
            raise InputError(
                "This run's field photos were a Python data set, which a run does not store. To go "
                "on, pass it to gen_testing.scan again. For the finds, use gen_testing.open_run."
            )
        photos = self._stack.enter_context(open_field(place, self._settings.data))
        photos.check_headers()
        return photos

    def _label(self, names: Sequence[str] | None) -> ImageCollection:
        """Return them in a random order, with the labels that some have."""
        return label_field(self.open(), names, self._settings.data).shuffled()


def take_readable(photos: ImageCollection, count: int) -> ImageCollection:
    return photos.with_items(islice(filter(photos.is_readable, photos.items), count))
