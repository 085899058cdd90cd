"""General checks of a page in a browser: that all of it can be read and reached, at any size."""

import re
from collections.abc import Iterable
from pathlib import Path

from playwright.sync_api import ConsoleMessage, Page

Size = tuple[int, int]

SIZES = ((320, 568), (568, 320), (390, 844), (844, 390), (768, 1024), (1024, 768), (1280, 800))
A4 = (718, 1047)  # in CSS pixels, within margins of 10 mm

_SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
# A WordNet id may be part of a file's path or name.
_UNREADABLE = re.compile(r"(?<![\w/])n\d{8}(?![\w/.-])|another label|\b(?:undefined|NaN|\[object)")


def resize(page: Page, size: Size) -> None:
    """Wait for two frames, so that the page's scripts have seen the new size."""
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def list_faults(page: Page, within: str = "body") -> list[str]:
    """Return what is cut off, covered, broken mid-word or unreadable, at the present size.

    Args:
        within: A selector, such as that of an open dialog, which covers the rest on purpose.
    """
    root = page.locator(within).first
    names = [f"not a readable name: {name}" for name in _UNREADABLE.findall(root.inner_text())]
    return [*root.evaluate(_SCRIPT), *dict.fromkeys(names)]


def list_faults_at_each_size(
    page: Page, within: str = "body", sizes: Iterable[Size] = SIZES
) -> list[str]:
    faults = []
    for size in sizes:
        resize(page, size)
        faults += [f"{size[0]}×{size[1]}: {fault}" for fault in list_faults(page, within)]
    return faults


def list_faults_on_paper(page: Page) -> list[str]:
    """Lay the page out as a browser does for A4: its scripts run before the size changes."""
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    faults = list_faults_at_each_size(page, sizes=[A4])
    page.emulate_media(media="null")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    return faults


def record_complaints(page: Page) -> list[str]:
    """Return a list that gathers the page's uncaught errors, and those of its console."""
    complaints: list[str] = []

    def record(line: ConsoleMessage) -> None:
        if line.type == "error":
            complaints.append(f"{line.text} at {line.location['url']}")

    page.on("console", record)
    page.on("pageerror", lambda error: complaints.append(error.message))
    return complaints
