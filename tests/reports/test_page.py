"""The report and the comparison in a real browser, at desktop and phone sizes."""

import base64
import re
import shutil
from pathlib import Path

import huggingface_hub.constants
import pytest
from playwright.sync_api import expect

import gen_testing
from gen_testing.reports import gallery
from tests.reports.test_report import HOSTILE
from tests.suites.test_suites import MENDED, vote
from tests.support import photos, planted
from tests.support.helpers import candidates, run_with_classes

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 800}}


@pytest.fixture(scope="module")
def pages(refereed, _digits_run, tmp_path_factory):
    """The folder of each kind of page."""
    folder = tmp_path_factory.mktemp("pages")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("GEN_TESTING_OFFLINE", "1")
        for name in ("GEN_TESTING_CACHE", "TORCH_HOME", "HF_HUB_CACHE"):
            patch.setenv(name, str(folder / "cache"))
        patch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(folder / "cache"))
        shutil.copytree(_digits_run, "digits")
        named = {"base": str(refereed), "data": {"class_names": HOSTILE}}
        flags = {"schedules": "fixed,adaptive", "psi": [0.8, 0.6], "seeds": "0-7", "stress": 600}
        gen_testing.generate("sweep", config=named, probes="first-flip,style-mix,random", **flags)
        rows = {row["image"]: row for row in candidates("sweep")}.values()
        vote("sweep", {row["id"]: row["class"] + "01"[n % 4 == 0] for n, row in enumerate(rows)})
        model, conditions = photos.Planted(), "dim,tilt,jpeg,closeup"
        gen_testing.scan(model, photos.write(), out="scan", conditions=conditions, referee="none")
        run_with_classes("thousand", [f"class {n}" for n in range(1000)], classes="0-59")
        for run in ("digits", "sweep", "thousand"):
            gen_testing.report(run, offline=True)
        gen_testing.compare(planted.Classifier(), MENDED, config=named, limit=600, out="compare")
    return folder


@pytest.fixture
def visit(browser, pages):
    def open_page(name, size="desktop", **context):
        page = browser.new_context(viewport=SIZES[size], offline=True, **context).new_page()
        page.requests, page.complaints = [], []
        page.on("request", lambda request: page.requests.append(request.url))
        page.on("console", lambda message: page.complaints.append(message.text))
        page.on("pageerror", lambda error: page.complaints.append(error.message))
        page.goto((pages / name / "report.html").as_uri())
        return page

    return open_page


def count_shown(page):
    return int(page.locator("#count").inner_text().split()[0])


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", ["digits", "scan", "thousand", "sweep", "compare"])
def test_a_page_is_one_offline_file_that_fits_the_screen(visit, name, size):
    page = visit(name, size)
    first_image = page.locator("main img").first.bounding_box()
    assert first_image["y"] < (1 if size == "desktop" or name != "compare" else 1.5) * 800
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    page.locator(".card").first.click()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= SIZES[size]["width"]
    assert page.evaluate("detail.scrollWidth <= detail.clientWidth")
    assert (page.requests, page.complaints) == ([page.url], [])
    assert page.title() != "ran"
    assert not re.findall(r"\w+[a-z]\.[A-Z][a-z]+ ", page.locator("main").inner_text())  # no space
    if size == "desktop":
        cut_off = "[...document.querySelectorAll('.matrix')].some(m => m.offsetWidth > m.parentNode.clientWidth)"  # noqa: E501
        assert not page.evaluate(cut_off)


@pytest.mark.parametrize("name", ["digits", "scan", "thousand", "sweep"])
def test_the_first_screen_answers_three_questions(visit, name):
    page = visit(name)
    for question in ("How does it do?", "Where is it weak?", "What next?"):
        expect(page.get_by_role("heading", name=question)).to_be_in_viewport()
    expect(page.locator(".command").first).to_contain_text(f" {name}")
    expect(page.locator("#study table").first).to_be_hidden()
    page.get_by_role("link", name="For researchers").click()
    expect(page.locator("#study table").first).to_be_visible()


def test_peoples_verdicts_and_estimates_stay_apart(visit, pages):
    figures, page = gen_testing.report(pages / "sweep", out="r.html"), visit("sweep")
    expect(page.locator(".by-people")).to_contain_text(f"{figures.valid} confirmed by people")
    expect(page.locator(".by-model")).to_contain_text(f"{figures.estimated_valid} estimated")
    page.locator(".by-people").click()
    assert 0 < count_shown(page) == figures.valid < figures.candidates


def test_every_candidate_is_reached_by_keyboard_with_its_exact_pixels(visit, pages):
    page, rows, seen = visit("sweep", "phone"), candidates(pages / "sweep"), {}
    assert len(rows) > page.locator(".card").count()
    page.locator(".card").first.press("Enter")
    for _ in rows:
        image = page.locator("#detail .strip img").last
        seen[page.locator("#detail-id").inner_text()] = image.get_attribute("src")
        page.keyboard.press("ArrowRight")
    assert image.bounding_box()["width"] % planted.SIZE == 0
    assert image.evaluate("image => getComputedStyle(image).imageRendering") == "pixelated"
    shown = {key: base64.b64decode(uri.partition(",")[2]) for key, uri in seen.items()}
    assert shown == {row["id"]: (pages / "sweep" / row["file"]).read_bytes() for row in rows}
    page.keyboard.press("Escape")
    expect(page.locator(".card").last).to_be_focused()


def test_links_and_filters_select_what_they_name(visit, pages):
    page, rows = visit("digits"), candidates(pages / "digits")
    cell = page.locator("#classes ~ .scroll td a").first
    label, predicted = re.match(r"(\d) read as (\d)", cell.get_attribute("aria-label")).groups()
    cell.click()
    assert count_shown(page) == sum(
        (r["class"], r["predicted"]) == (label, predicted) for r in rows
    )
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#count")).to_contain_text(f"{len(rows)} candidates")
    page.locator("[name=stability]").select_option("lasting")
    assert count_shown(page) == sum(float(row["stability"]) >= 0.8 for row in rows)

    page = visit("scan")
    weakness = gen_testing.report(pages / "scan", out="r.html").runs[0]["weaknesses"][0]
    page.locator(".weakness").first.click()
    assert count_shown(page) == len(weakness["finds"])
    page.locator('[data-filter*=\'"condition": "dim"\']').first.click()
    assert count_shown(page) == sum("dim=" in r["conditions"] for r in candidates(pages / "scan"))


def test_an_address_opens_a_candidate_beside_its_source(visit, pages):
    page = visit("scan", permissions=["clipboard-read", "clipboard-write"])
    row = candidates(pages / "scan")[-1]
    page.goto(f"{page.url}#{row['id']}")
    source, candidate = (image.bounding_box() for image in page.locator("#detail img").all())
    assert source["y"] == candidate["y"] and source["x"] < candidate["x"]
    for text in (row["source_file"], " EV", f"{float(row['confidence']):.0%}"[:2]):
        expect(page.locator("#detail")).to_contain_text(text)
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == row["id"]


def test_class_names_stay_text(visit):
    assert visit("sweep").locator(".matrix thead th").all_inner_texts()[:3] == HOSTILE


def test_dark_mode_and_print(visit):
    def background(page):
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    assert background(visit("sweep")) > 200
    page = visit("sweep", color_scheme="dark")
    assert background(page) < 60
    page.pdf()
    expect(page.locator("#study table").first).to_be_visible()


def test_past_its_size_limit_the_gallery_is_a_stated_sample(config, monkeypatch):
    run = planted.distinct_run("run", config)
    assert "holds a sample" not in Path(gen_testing.report(run, offline=True).page).read_text()
    monkeypatch.setattr(gallery, "MAX_BYTES", 8000)
    page = Path(gen_testing.report(run, offline=True).page).read_text()
    shown = [row["class"] for row in candidates(run) if f'"id": "{row["id"]}"' in page]
    assert f"a sample of {len(shown)} of the 24" in page
    assert set(shown) == {"0", "2"}
