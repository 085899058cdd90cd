"""The size and the speed of a large report, and the validator's wait against an earlier release.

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
from benchmarks import large_run, panel, releases
from benchmarks.timing import print_hardware, report_targets

MAX_BYTES, MAX_FILTER_SHARE = 20e6, 0.2
_NOISE = 1.1  # between two measurements of one version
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


def measure_waits(browser: Browser, tree: Path, run: Path, name: str) -> list[float]:
    with releases.start(tree, "annotate", run, "--port", 0, "--origin", "simulated") as server:
        try:
            page = browser.new_page()
            page.goto(next(line.split()[1] for line in server.stdout if "Validators:" in line))
            page.get_by_label("Your name").fill(name)
            page.keyboard.press("Enter")
            page.get_by_role("button", name="skip").click()
            waits = panel.in_browser(page, 30)
            page.close()
        finally:
            server.kill()
    return waits


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan", type=Path)
    parser.add_argument("--against", default=releases.RELEASE, help="a commit")
    options = parser.parse_args()
    print_hardware()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        scratch = Path(folder)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        large_run.fill(scratch / "digits", 5000)
        runs = filter(None, (scratch / "digits", options.scan))
        missed = [name for run in runs for name in measure_page(browser, run, scratch / "r.html")]

        trees, judged = releases.check_out(options.against, scratch), scratch / "judged"
        releases.run(
            trees["before"], "generate", "--probe", "guided", "--seeds", "0-19", "--out", judged
        )
        waits: dict[str, list[float]] = {version: [] for version in trees}
        for turn, (version, tree) in enumerate([*trees.items()] * 2):
            copy = shutil.copytree(judged, scratch / str(turn))
            waits[version] += measure_waits(browser, tree, copy, "simulated")
    before, now = map(statistics.median, waits.values())
    print(f"From a key to the next image: {before:.1f} ms before, {now:.1f} ms now")
    return report_targets(missed + ["next image"] * (now > _NOISE * before))


if __name__ == "__main__":
    sys.exit(main())
