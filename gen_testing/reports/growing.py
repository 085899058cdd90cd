"""Write a scan's page again and again while the scan goes on."""

import time

from gen_testing.reports.counts import count_runs
from gen_testing.reports.model import Summary, summarize
from gen_testing.reports.page import write_page
from gen_testing.reports.sections.untouched import Untouched
from gen_testing.reports.verdicts import collect_verdicts
from gen_testing.runs.derived_files import PAGE
from gen_testing.runs.store import Store
from gen_testing.utils.formatting import format_count
from gen_testing.utils.log import note

FIRST_SECONDS = 3.0  # a scan that is over by then writes only its last page
PAUSE_SECONDS = 15.0
_TIME_SHARE = 0.02  # that pages may take


class GrowingPage:
    """Also prints the accuracy on untouched photos, whenever it rests on more of them."""

    def __init__(self, began: float, *, quiet: bool) -> None:
        self._due = began + FIRST_SECONDS
        self._quiet = quiet
        self._measured: int | None = None

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def show(self, store: Store) -> None:
        began = time.thread_time()
        runs = count_runs([store])
        summary = summarize(runs, collect_verdicts(runs, None))
        write_page(summary, store.folder / PAGE)
        seconds = time.thread_time() - began
        self._due = time.monotonic() + max(PAUSE_SECONDS, seconds / _TIME_SHARE)
        if not self._quiet:
            self._announce(summary, store)

    def _announce(self, summary: Summary, store: Store) -> None:
        photos = summary.reports[0].get(Untouched).measured
        if photos.percents and photos.measured != self._measured:
            accuracy, interval = photos.percents
            which = "the first " if photos.measured < photos.readable else ""
            note(
                f"Untouched, it reads {photos.measured_right:,} of {which}"
                f"{format_count(photos.measured, 'photo')} right: {accuracy} ({interval})."
            )
        if self._measured is None:
            note(f"A first report is in {store.folder / PAGE}. It grows from here.")
        self._measured = photos.measured
