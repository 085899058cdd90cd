"""The same checks of the panel and the pack, on every kind of run. Every vote here is simulated."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import gen_testing
from gen_testing.validation.annotations import open_annotations
from gen_testing.validation.queue import Queue
from gen_testing.validation.study_setup import prepare_judging
from tests.conftest import ROOT
from tests.support import layout, photos, planted, thousand
from tests.support.helpers import candidates, query
from tests.support.panel import Validator, open_pack

SIZES = ((320, 568), (568, 320), (768, 1024), (1280, 800))
FEED = {"preprocess": "0-1", "referee": "none", "quiet": True}
WIDE = (100, 160)


def wide_model():
    return photos.OnImageNet(WIDE)


def generated(request):
    return [planted.distinct_run("run", request.getfixturevalue("config"), seeds="0-3")]


def diffusion(_):
    shutil.copytree(ROOT / "tests/stored/v6/diffusion", ".", dirs_exist_ok=True)
    gen_testing.report("free", offline=True)  # writes candidates.csv
    return ["free", "--classifier", "tests.support.discs:classifier"]


def wordnet_scan(_):
    """Of wide photos, by a model that errs to labels outside the folders."""
    model = f"{__name__}:wide_model"
    data = photos.write(shape=WIDE, names=photos.WORDNET)
    gen_testing.scan(model, data, out="run", conditions="dim,haze,donor", limit=4, **FEED)
    return ["run", "--classifier", model]


def unlabelled_scan(_):
    model = "tests.support.photos:classifier"
    flags = {"conditions": "dim", "unlabelled": True, "limit": 6, **FEED}
    gen_testing.scan(model, photos.write(), out="run", **flags)
    return ["run", "--classifier", model]


def field(request):
    run = request.getfixturevalue("field_run").name  # the page shows it, and a long path must wrap
    return [run, "--classifier", "tests.support.field:by_ground", "--sample", 20]


def thousand_classes(_):
    return [thousand.scan("scan", limit=5)]


@pytest.mark.parametrize(
    "make", [generated, diffusion, wordnet_scan, unlabelled_scan, field, thousand_classes]
)
def test_every_page(browser, serve, cli, request, make):
    run, *options = make(request)
    dispute_one_and_confirm_two(run)
    panel = serve(run, *options, "--origin", "simulated")
    ada = Validator(browser, panel, "ada")
    expect(ada.page.get_by_text("Rehearsal")).to_be_visible()
    check_answering(ada.page)
    ada.press("u")
    ada.page.close()

    cli("votes", "pack", run, "--out", "pack")
    pack = open_pack(browser.new_context(), "bo")
    check_answering(pack)
    pack.get_by_text("To answer in a spreadsheet").click()
    assert layout.list_faults_at_each_size(pack, "#sheet", SIZES[:1]) == []
    assert pack.locator("#rows img").first.bounding_box()["width"] >= 160
    assert not re.search(r"n\d{8}", Path("pack/answers.csv").read_text())

    lead = browser.new_page()
    complaints = layout.record_complaints(lead)
    lead.goto(panel.lead_url)
    expect(lead.get_by_text("Rehearsal")).to_be_visible()
    check_counts(lead)
    assert ("This is a sample" in lead.locator("#gallery").inner_text()) == (make is field)
    check_explorer(lead, run)
    assert complaints == []


def dispute_one_and_confirm_two(run):
    first, *others = candidates(run)[:3]
    rows = [f"{first['id']},bo,none", f"{first['id']},cy,{first['class_name']}"]
    rows += [f"{row['id']},{who},{row['class_name']}" for row in others for who in ("bo", "cy")]
    Path("votes.csv").write_text("\n".join(["id,validator,answer", *rows]))
    gen_testing.import_votes(run, file="votes.csv", origin="simulated")


def check_answering(page):
    """The image, in its own shape, and every answer are in view without scrolling."""
    complaints = layout.record_complaints(page)
    for size in SIZES:
        layout.resize(page, size)
        assert layout.list_faults(page) == [], size
        outside = page.locator("#enlarged, #classes button, #others button").evaluate_all(
            """(nodes) => nodes.filter((node) => {
              const box = node.getBoundingClientRect();
              const top = document.elementFromPoint(box.x + box.width / 2, box.top + 2);
              const bottom = document.elementFromPoint(box.x + box.width / 2, box.bottom - 2);
              return scrollY || !node.contains(top) || !node.contains(bottom);
            }).map((node) => node.id || node.textContent)"""
        )
        assert outside == [], size
        width, ratio = page.locator("#enlarged").evaluate(
            "(i) => [i.width, i.width / i.height / (i.naturalWidth / i.naturalHeight)]"
        )
        assert width >= 96 and ratio == pytest.approx(1, abs=0.02), size
    assert complaints == []


def check_counts(lead):
    """Each count opens that many cards, whatever the filters were. Ends on the valid ones."""
    counts = lead.locator("#progress button")
    expect(lead.locator("#progress tbody th")).to_have_text(["ada", "bo", "cy"])
    assert layout.list_faults_at_each_size(lead, sizes=SIZES) == []
    for place in (-1, 1, 0):  # waiting or misread, disputed, and valid
        lead.get_by_role("tab", name="Progress").click()
        count = int(counts.nth(place).locator("b").inner_text())
        counts.nth(place).click()
        expect(lead.locator("#gallery")).to_contain_text(re.compile(rf"^\s*({count} |Every)"))
        expect(lead.locator("#gallery .card")).to_have_count(count)
        if place:
            lead.get_by_label("Search").fill("nothing has this")
            expect(lead.locator("#gallery .card")).to_have_count(0)
    assert count >= 2
    assert layout.list_faults_at_each_size(lead, sizes=SIZES) == []


def check_explorer(lead, run):
    card = lead.locator("#gallery .card").last
    name = card.get_by_role("button").get_attribute("data-id")
    row = next(row for row in candidates(run) if row["id"] == name)
    lead.get_by_label("Search").fill(row["predicted_name"].upper())
    lead.locator(f"[data-id={name}]").click()
    explorer = lead.locator("#explorer")
    expect(explorer.locator("figure").last).to_contain_text(f"now: read as {row['predicted_name']}")
    expect(explorer.locator(".bars th").first).to_have_text(row["predicted_name"])
    assert row["class_name"] in explorer.locator(".bars tr:not(.minor) th").all_inner_texts()
    assert layout.list_faults_at_each_size(lead, sizes=SIZES) == []

    now = explorer.locator("img").last
    found = now.get_attribute("src")
    sliders = lead.locator("#explorer-controls input[type=range]")
    for size in SIZES[:2]:
        layout.resize(lead, size)
        sliders.last.focus()
        sliders.last.scroll_into_view_if_needed()
        expect(now).to_be_in_viewport(ratio=0.99)
        sliders.last.click(trial=True)  # nothing covers it

    if lead.get_by_label("Layers to mix").count():
        lead.get_by_label("Layers to mix").fill(str(planted.LAYER))
    box = lead.get_by_label(re.compile("^number input for")).last  # in most, that of the donor
    box.fill("0.77")
    expect(now).not_to_have_attribute("src", found)
    changed = now.get_attribute("src")
    box.fill("")
    expect(now).not_to_have_attribute("src", changed)
    box.fill("0.77")
    expect(now).to_have_attribute("src", changed)
    lead.get_by_role("button", name="Reset").click()
    expect(now).to_have_attribute("src", found)
    assert lead.locator(".toast-body, [data-testid=reset-button], #explorer p.wrong").count() == 0


def test_a_rehearsal_leaves_the_real_study_as_it_was(field_run):
    def read_choices():
        tables = ("sample", "excluded", "meta WHERE key = 'validation'")
        return [query(field_run, f"SELECT * FROM {table}") for table in tables]

    with gen_testing.annotate(field_run, port=0, origin="simulated", sample=9, validators=3) as one:
        assert (one.images, one.validators, one.is_sample) == (9, 3, True)
    with open_annotations([field_run]) as annotations:
        annotations.is_rehearsal = True
        prepare_judging(annotations, None, 20)
        queue = Queue(annotations, "simulated")
        for name in ("ada", "bo"):
            while item := queue.turn(name).item:
                queue.answer(name, item.blind_id, 0, 1)
        with annotations.writing():
            annotations.mark_excluded(["Ada"], True)
        annotations.refresh()
        assert annotations.excluded == {"ada"}
    assert read_choices() == [[], [], []]
    assert gen_testing.report(field_run, offline=True, origin="simulated")["validated"] > 0
    with gen_testing.annotate(field_run, port=0) as real:
        assert (real.validators, real.is_sample) == (2, False)


def test_a_pack_is_practised_on_without_recording(browser, cli, config):
    cli("votes", "pack", planted.distinct_run("run", config, seeds=0), "--out", "pack")
    page = browser.new_page()
    page.goto(Path("pack/index.html").absolute().as_uri())
    page.get_by_label("Your name").fill("bo")
    page.get_by_role("button", name="Practise first").click()
    expect(page.locator("#progress")).to_contain_text("Practice 1 of 3")
    for key, message in (("n", "This one is “bright”"), ("2", "Right")):
        page.wait_for_timeout(260)
        page.keyboard.press(key)
        expect(page.locator("#message")).to_contain_text(message)
    page.get_by_role("button", name="skip").click()
    expect(page.locator("#progress")).to_have_text("0 of 2 answered")
    for _ in range(2):
        page.wait_for_timeout(300)
        page.keyboard.press("u")
    expect(page.locator("#finished").get_by_role("button", name="Save answers")).to_be_visible()


def test_the_panel_works_while_the_explorer_lacks_its_model(browser, serve):
    run = thousand.scan("scan", range(3), limit=3)
    model = Path("scan/model.onnx").rename("elsewhere.onnx")
    panel = serve(run)
    lead = browser.new_page()
    lead.goto(panel.lead_url)
    lead.get_by_role("tab", name="Explorer").click()
    explorer = lead.locator("#explorer")
    expect(explorer).to_contain_text(
        re.compile("model.onnx, does not exist any more.*--classifier")
    )
    expect(explorer).to_contain_text(f"as found: read as {candidates(run)[0]['predicted_name']}")
    assert layout.list_faults_at_each_size(lead, sizes=SIZES) == []
    Validator(browser, panel, "ada").press("0")
    model.rename("scan/model.onnx")
    explorer.get_by_role("button", name="Try again").click()
    expect(explorer).to_contain_text("now: read as")
