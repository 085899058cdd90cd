"""The report and the comparison in a real browser, at desktop and phone sizes."""

import base64
import re

import huggingface_hub.constants
import pytest
from playwright.sync_api import expect

import gen_testing
from tests.support import layout, planted
from tests.support.helpers import candidates
from tests.support.pages import KINDS, NAMES, write_pages

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 800}}

# Follows each link into the gallery, and counts the cards on all of its pages.
FOLLOW_LINKS = """() => [...document.querySelectorAll("a[href^='#gallery?']")].map((link) => {
  link.click();
  const next = document.getElementById("next-page"), cards = document.getElementById("cards");
  let images = cards.children.length;
  for (; !next.disabled; images += cards.children.length) next.click();
  return { text: link.textContent, isCount: !link.matches(".named"), images };
})"""
LIST_DEAD_LINKS = """() => [...document.querySelectorAll("a[href^='#']:not([href*='?'])")]
  .map((link) => link.hash.slice(1))
  .filter((id) => !document.getElementById(id) && !items.some((item) => item.id === id))"""


@pytest.fixture(scope="module")
def pages(refereed, _digits_run, _field_run, _unrefereed_run, tmp_path_factory):
    """The folder of each kind of page."""
    folder = tmp_path_factory.mktemp("pages")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("GEN_TESTING_OFFLINE", "1")
        for name in ("GEN_TESTING_CACHE", "TORCH_HOME", "HF_HUB_CACHE"):
            patch.setenv(name, str(folder / "cache"))
        patch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(folder / "cache"))
        write_pages(refereed, _digits_run, _field_run, _unrefereed_run)
    return folder


@pytest.fixture
def visit(browser, pages):
    def open_page(name, size="desktop", **context):
        page = browser.new_context(viewport=SIZES[size], offline=True, **context).new_page()
        page.requests = []
        page.on("request", lambda request: page.requests.append(request.url))
        page.complaints = layout.record_complaints(page)
        page.goto((pages / name / "report.html").as_uri())
        return page

    return open_page


def count_shown(page):
    return int(page.locator("#count").inner_text().split()[0])


@pytest.mark.parametrize("name", KINDS)
def test_all_of_a_page_can_be_read_and_each_count_opens_that_many_images(visit, name):
    page = visit(name)
    address = page.url
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert layout.list_faults_at_each_size(page) + layout.list_faults_on_paper(page) == []
    assert page.evaluate(LIST_DEAD_LINKS) == []
    assert not re.findall(r"\w+[a-z]\.[A-Z][a-z]+ ", page.locator("main").inner_text())  # no space
    if name == "empty":
        expect(page.locator("#gallery + p")).to_contain_text("Without labels or a referee")
    else:
        page.locator("#cards .card").first.click()
        assert layout.list_faults_at_each_size(page, "#detail", layout.SIZES[:3]) == []
        page.keyboard.press("Escape")
        links = page.evaluate(FOLLOW_LINKS)
        assert links and all(link["images"] for link in links)
        for link in (link for link in links if link["isCount"]):
            assert re.findall(r"\d[\d,]*", link["text"]) == [f"{link['images']:,}"]
    assert (page.requests, page.complaints) == ([address], [])
    assert page.title() != "ran"


@pytest.mark.parametrize("name", ["digits", "scan", "thousand"])
def test_the_first_screen_has_the_answers_and_pictures(visit, name):
    page = visit(name)
    for question in ("How does it do?", "Where is it weak?", "What next?"):
        expect(page.get_by_role("heading", name=question)).to_be_in_viewport()
    expect(page.locator(".command").first).to_contain_text(f" {name}")
    expect(page.locator("#study table").first).to_be_hidden()
    page.get_by_role("link", name="For researchers").click()
    expect(page.locator("#study table").first).to_be_visible()
    assert visit(name, "phone").locator("main img").first.bounding_box()["y"] < 800


def test_real_errors_lead_and_an_error_of_one_photo_is_no_group(visit):
    page = visit("thousand")
    expect(page.locator(".errors figure").first).to_contain_text(re.compile(r"\w →.\w"))
    expect(page.locator("#cards .card").first).to_contain_text("untouched")
    expect(page.locator(".confusion, .weakness", has_text=re.compile(r"\b1 photo"))).to_have_count(
        0
    )
    expect(page.locator(".weak")).not_to_contain_text("commonest")


def test_after_votes_every_count_is_a_link(visit, pages):
    figures, page = gen_testing.report(pages / "sweep", out="r.html"), visit("sweep")
    expect(page.locator(".by-people")).to_contain_text(f"{figures.valid} confirmed by people")
    expect(page.locator(".by-model")).to_contain_text(f"{figures.estimated_valid} estimated")
    page.locator(".by-people a").click()
    assert 0 < count_shown(page) == figures.valid < figures.candidates
    for name in ("sweep", "scan", "judged-field"):
        expect(visit(name).locator(".shown")).to_have_count(0)


def test_every_candidate_is_reached_by_keyboard_with_its_exact_pixels(visit, pages):
    page, rows, seen = visit("sweep", "phone"), candidates(pages / "sweep"), {}
    page.locator("[name=origin]").select_option("search")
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


def test_filters_select_what_they_name_and_survive_back(visit, pages):
    page, rows = visit("digits"), candidates(pages / "digits")
    cell = page.locator(".matrix td:has(a)").first
    pair = tuple(cell.get_attribute("aria-description").split(" read as "))
    cell.click()
    count = sum((row["class"], row["predicted"]) == pair for row in rows)
    assert count_shown(page) == count
    page.locator(".score").get_by_role("link", name="candidates").click()
    assert count_shown(page) == len(rows)
    page.go_back()
    expect(page.locator("#count")).to_contain_text(re.compile(f"^{count} candidate"))

    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#chosen")).to_be_empty()
    page.locator("[name=stability]").select_option("lasting")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("[name=stability]")).to_have_value("lasting")
    assert count_shown(page) == sum(float(row["stability"]) >= 0.8 for row in rows)


def test_the_search_finds_a_prediction_and_says_when_nothing_fits(visit):
    page = visit("scan")
    page.locator("[name=text]").fill("platypus")
    titles = page.locator("#cards .card > span:first-of-type").all_inner_texts()
    assert set(titles) == {"American alligator read as platypus"}
    page.locator("[name=class]").select_option("espresso")
    expect(page.locator("#empty")).to_be_visible()
    expect(page.locator("#chosen")).to_contain_text("Class: espresso")


def test_a_comparison_says_what_it_used_and_copies_an_image_with_its_condition(visit):
    page = visit("compare", permissions=["clipboard-read", "clipboard-write"])
    expect(page.locator("header")).to_contain_text("24 photos")
    page.locator("[name=group]").select_option("dim")
    page.locator(".card").first.click()
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()").endswith(".png (dim)")


def test_an_address_opens_a_candidate_beside_its_source(visit, pages):
    page = visit("scan", permissions=["clipboard-read", "clipboard-write"])
    row = candidates(pages / "scan")[-1]
    page.goto(f"{page.url}#{row['id']}")
    source, candidate = (image.bounding_box() for image in page.locator("#detail img").all())
    assert source["y"] == candidate["y"] and source["x"] < candidate["x"]
    for text in (row["source_file"], " EV", f"{float(row['confidence']):.1%}"[:3]):
        expect(page.locator("#detail")).to_contain_text(text)
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == row["id"]


def test_class_names_stay_text(visit):
    assert visit("sweep").locator(".matrix thead th").all_inner_texts()[:3] == [
        name.replace("\u202e", r"\u202e") for name in NAMES
    ]


def test_dark_mode_and_print(visit):
    def background(page):
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    assert background(visit("digits")) > 200
    page = visit("digits", color_scheme="dark")
    assert background(page) < 60
    page.pdf()
    expect(page.locator("#study table").first).to_be_visible()


def test_past_its_size_limit_the_gallery_is_a_stated_sample(visit, pages):
    page = visit("limited")
    total = len(candidates(pages / "sweep") + candidates(pages / "scan"))
    page.locator("[name=origin]").select_option("search")
    expect(page.locator("main")).to_contain_text(f"a sample of {count_shown(page)} of the {total}")
    expect(page.locator(".shown").first).to_contain_text("see")
