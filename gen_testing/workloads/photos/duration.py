"""Estimate how long a scan takes, and choose its default size and its blocks from that."""

import time
from typing import NamedTuple

from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.config.request import Request
from gen_testing.config.schema import Settings
from gen_testing.utils.formatting import format_count
from gen_testing.utils.log import note
from gen_testing.utils.ranges import Ranges
from gen_testing.workloads.photos.sample import count_measured

DEFAULT_SECONDS = 290  # for the whole command
_MIN_SECONDS = 120  # for the search alone
MAX_DEFAULT_PHOTOS = 1000
_DEFAULT_LIMITS = range(10, MAX_DEFAULT_PHOTOS + 1, 10)
_MIN_RATE_PHOTOS = 8
_BLOCK_SECONDS = 4  # short, so that all cores finish together
_MAX_BLOCK_PHOTOS = 16
_SEARCH_QUERIES = 14  # for one photo, besides trying most conditions once
_REFEREE_IMAGES = 2  # for one photo: the untouched one, and a find
_UNSEARCHED_SHARE = 0.3  # of the rate sample's strongest copies
_UNSETTLED_SHARE = 0.25  # of its milder ones, which need a query
_USUAL_ERROR_RATE = 0.15  # in the rate sample, where the referee scores each error


def format_duration(seconds: float) -> str:
    if seconds >= 55:
        return format_count(round(seconds / 60), "minute")
    return format_count(int(seconds) + 1, "second")


class Speed(NamedTuple):
    query_seconds: float
    referee_seconds: float
    accuracy: float  # only photos that are read right are searched
    setup: ClassifierSetup
    available: int  # photos
    classified: int  # of them, by the set-up

    def search_seconds(self, settings: Settings) -> float:
        queries = _SEARCH_QUERIES + 0.75 * len(settings.scan.conditions)
        seconds = queries * self.query_seconds + _REFEREE_IMAGES * self.referee_seconds
        return max(self.accuracy, 0.3) * seconds + 0.01

    def rate_seconds(self, settings: Settings) -> float:
        milder: float = len(settings.scan.rate_severities) - 1
        if settings.scan.rate_margin is not None:
            milder *= _UNSETTLED_SHARE
        queries = len(settings.scan.conditions) * (_UNSEARCHED_SHARE + milder)
        each = self.query_seconds + _USUAL_ERROR_RATE * self.referee_seconds
        return max(self.accuracy, 0.3) * queries * each

    def estimate_seconds(self, settings: Settings, start: int, stop: int) -> float:
        """Estimate the time for the photos from `start` up to `stop`."""
        first = max(min(stop, settings.scan.rate_photos) - start, 0)
        sampled = first + settings.scan.rate_share * (stop - start - first)
        measured = min(count_measured(self.setup, stop), self.available)
        untouched = max(measured - self.classified, 0) * len(self.setup.ways) * self.query_seconds
        searched = (stop - start) * self.search_seconds(settings)
        return searched + sampled * self.rate_seconds(settings) + untouched

    def choose_size(self, settings: Settings, request: Request) -> Settings:
        """Return the settings with as many photos as fit into the default time."""
        if not request.sets("rate_photos", "scan"):
            # A slow model would spend over half of the time on the rates.
            affordable = int(DEFAULT_SECONDS / 3 / self.rate_seconds(settings))
            rate_photos = min(settings.scan.rate_photos, max(affordable, _MIN_RATE_PHOTOS))
            scan = settings.scan.model_copy(update={"rate_photos": rate_photos})
            settings = settings.model_copy(update={"scan": scan})
        elapsed = time.monotonic() - request.began
        seconds = max(DEFAULT_SECONDS - elapsed, _MIN_SECONDS)
        fitting = [n for n in _DEFAULT_LIMITS if self.estimate_seconds(settings, 0, n) <= seconds]
        limit = max(fitting, default=_DEFAULT_LIMITS[0])
        return settings.with_search(seeds=Ranges.parse(range(limit)))

    def fit_to(self, settings: Settings, readable: int) -> Settings:
        """Return the settings with no more seeds than photos, and with a block size."""
        limit = min(settings.search.seeds.last + 1, readable)
        seconds = self.search_seconds(settings) + self.rate_seconds(settings)
        block_size = min(max(int(_BLOCK_SECONDS / seconds), 1), _MAX_BLOCK_PHOTOS)
        return settings.with_search(
            seeds=Ranges.parse(range(limit)), block_size=settings.search.block_size or block_size
        )

    def announce(self, settings: Settings, had: int, conditions: int) -> None:
        limit = len(settings.data_seeds)
        if limit <= had:
            note(f"The run already holds {format_count(had, 'photo')}.")
            return
        seconds = self.estimate_seconds(settings, had, limit)
        duration = format_duration(seconds)
        count = f"{limit - had:,} more" if had else f"{limit:,}"
        note(
            f"Scanning {count} of {self.available:,} photos under "
            f"{format_count(conditions or 1, 'condition')}. That will take about {duration} in one "
            "process."
        )
