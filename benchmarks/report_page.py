"""The size and the speed of a large report.

    python -m benchmarks.report_page [--scan RUN]

The 5,000 small candidates are copies of real guided finds. `--scan` adds a run of 300 photos.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

import gen_testing
from benchmarks import large_run
from benchmarks.timing import print_hardware, report_targets

MAX_BYTES, MAX_FILTER_SHARE = 20e6, 0.2
# The milliseconds from choosing each class until the gallery is laid out again.
_FILTER = """() => [...filters.elements.class.options].map(({ value }) => {
    const began = performance.now();
    filters.elements.class.value = value;
    filters.dispatchEvent(new Event("input"));
    cards.getBoundingClientRect();
    return performance.now() - began;
})"""


def measure_page(browser: Browser, run: Path, file: Path) -> list[str]:
    figures = gen_testing.report(run, out=file, offline=True, quiet=True)
    loads, filterings = [], []
    for _ in range(5):
        page = browser.new_page()
        page.goto(file.as_uri())
        loads.append(page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart"))
        shown = page.locator("#count").inner_text()
        filterings += page.evaluate(_FILTER)
        page.close()
    load, filtering = statistics.median(loads), statistics.median(filterings)
    print(
        f"{run.name}, {figures.candidates:,} candidates: {file.stat().st_size / 1e6:.1f} MB; "
        f"{shown}. Loading {load:.0f} ms, filtering {filtering:.1f} ms: {filtering / load:.3f}"
    )
    met = {"size": file.stat().st_size < MAX_BYTES, "filter": filtering < MAX_FILTER_SHARE * load}
    return [f"{name} of {run.name}" for name, is_met in met.items() if not is_met]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan", type=Path)
    options = parser.parse_args()
    print_hardware()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        scratch = Path(folder)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        large_run.fill(scratch / "digits", 5000)
        runs = filter(None, (scratch / "digits", options.scan))
        missed = [name for run in runs for name in measure_page(browser, run, scratch / "r.html")]
    return report_targets(missed)


if __name__ == "__main__":
    sys.exit(main())
