"""The report on field photos: its figures, what it withholds, and its advice."""

import html
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import gen_testing
from gen_testing.reports.sections.remedies import measure_loss
from gen_testing.stats.proportions import exact_interval
from tests.support import field
from tests.support.field_votes import FEED, judge


def scan(data, photos, referee, **flags):
    model = "tests.support.field:by_ground"
    return gen_testing.scan(model, data, field=photos, referee=referee, out="other", **FEED | flags)


def write_labelled_field(**options):
    folder = field.write_field("labelled", **options)
    for file in list(folder.iterdir()):
        own = folder / field.NAMES[field.true_class(file)]
        own.mkdir(exist_ok=True)
        shutil.move(file, own)
    return folder


def scan_both(moved, conditions):
    """Scan labelled field photos beside conditions, which no referee screens."""
    photos = write_labelled_field(count=10, moved=moved)
    return scan(field.write_labelled(count=8), photos, "none", conditions=conditions)


def read_page(result):
    """Return the page's text, with all that is folded away."""
    page = Path(result.page).read_text("utf-8").replace("</td>", " ")
    page = re.sub(r"(?s)<(style|script).*?</\1>|<[^>]*>", "", page)
    return " ".join(html.unescape(page).split())


def test_the_field_leads_with_the_referees_figures(field_run):
    result = gen_testing.report(field_run, offline=True)
    figures = result.runs[0]["field"]
    assert (figures["photos"], figures["accuracy"], figures["basis"]) == (90, 0.8, "referee")
    assert figures["referee"]["trusted"] and figures["suspects"] == 18
    cherry, *others = figures["by_class"]
    assert (cherry["name"], cherry["right"], cherry["photos"]) == ("cherry", 12, 30)
    assert cherry["accuracy_interval"][1] > exact_interval(0.4, 30)[1]  # the referee may err
    assert [each["accuracy"] for each in others] == [1, 1]
    assert sum(each["photos"] for each in figures["confusions"]) == 18

    for text in (str(result), read_page(result)):
        order = ["On 90 field photos it is about 80% right", "cherry read as", "The search changed"]
        assert sorted(order, key=text.index) == order
        assert "by the referee, against 100% of the labelled ones" in text
        assert "The field costs 20 points" in text and "--for-training" in text
        assert "--field NEWER-PHOTOS" in text and "were not tested" not in text


@pytest.mark.parametrize("is_checked", [False, True])
def test_without_trust_there_is_no_figure_and_people_are_asked(text_referee, is_checked):
    data = field.write_labelled(count=3) if is_checked else None
    result = scan(
        data, field.write_field(count=8), text_referee, probes="field", labels=field.NAMES
    )
    assert (result.field_accuracy, result.field_accuracy_interval) == (None, None)
    assert (result.field.basis, result.field.by_class, result.field.confusions) == (None, [], [])
    assert result.accuracy == (1 if data else None)
    for text in (str(result), read_page(result)):
        assert result.field.reason in text and "5 suspects" in text
        assert "gen-testing annotate other --sample 100" in text
        assert not re.search(
            "training|transforms|[Ee]stimated valid|fooled|per candidate|Accepted", text
        )
        assert set(re.findall(r"[\d.]+%", text)) <= {"100%", "95%"}  # of labelled photos


def test_a_judged_sample_gives_the_accuracy_and_its_errors_but_no_rates_by_class(unrefereed_run):
    asked = judge(unrefereed_run, 50, origin="simulated")
    misread = [file for file in asked if "snow" in file]
    result = gen_testing.report(unrefereed_run, offline=True)
    figures = result.runs[0]["field"]
    assert (figures["basis"], figures["by_class"]) == ("people", [])
    assert sum(each["photos"] for each in figures["confusions"]) == len(misread) > 0
    assert "by simulated votes" in str(result) and "by simulated votes" in read_page(result)
    page = Path(result.page).read_text("utf-8")
    assert not re.search("nothing was found|0 faults", str(result))
    assert all(f'"id": "{file}"' in page for file in misread)


def test_labelled_field_photos_alone_need_no_referee_and_share_a_report(field_run):
    folder = write_labelled_field(count=8)
    (folder / "plum/<b>.png").write_text("no image")
    result = scan(None, folder, "none", limit=100)
    assert result.runs[0]["photos"] is None and result.field.basis == "labels"
    assert str(result).startswith("On 24 field photos it is 79% right")
    assert [entry["file"] for entry in result.field.unreadable] == ["plum/<b>.png"]
    assert "plum/<b>.png" in read_page(result)
    assert not re.search("condition|source|suspect|ψ", read_page(result))

    both = gen_testing.report(result, field_run, offline=True)
    assert [run["field"]["photos"] for run in both.runs] == [24, 90]
    assert "On 24 field" in read_page(both) and "On 90 field" in read_page(both)


@pytest.mark.parametrize(
    ("moved", "conditions", "adds_photos", "adds_conditions"),
    [(0, "haze", False, True), (1, "haze", True, False), (0.8, "dim", True, True)],
    ids=["more of the same", "the field costs more", "conditions cost more"],
)
def test_the_advice_follows_the_larger_loss(moved, conditions, adds_photos, adds_conditions):
    result = scan_both(moved, conditions)
    assert result.runs[0]["photos"]["conditions"][0]["rates"][-1]["errors"]
    page = read_page(result)
    assert ("RandomConditions" in page) == adds_conditions
    for text in (page, str(result)):
        assert ("--for-training" in text) == adds_photos
        assert ("more of the same" in text) != adds_photos


def test_the_interval_of_a_loss_is_newcombes():
    """His example of 56 in 70 against 48 in 80, from Wilson's intervals."""
    loss = measure_loss(0.8, [0.6918, 0.8770], 0.6, [0.4905, 0.7004])
    assert loss == pytest.approx((0.2, 0.0524, 0.3339), abs=2e-4)


def test_field_photos_and_finds_under_conditions_stay_apart_on_the_page(browser):
    result = scan_both(1, "dim")
    changed = [c for c in gen_testing.open_run(result) if c.probe != "field"]
    assert result.runs[0]["photos"]["with_find"] == len(changed) > 0
    assert result.field.candidates == 10

    page = browser.new_page(viewport={"width": 360, "height": 800})
    page.goto(Path(result.page).absolute().as_uri())
    expect(page.locator(".confusion img").first).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.locator(".card").first.click()
    expect(page.locator("#detail img")).to_have_count(1)
    expect(page.locator("#detail")).to_contain_text("cherry-snow")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="10 field photos").click()
    expect(page.locator("#count")).to_have_text("10 candidates")
    page.locator(".finds").get_by_role("link", name="candidates").click()
    expect(page.locator("#count")).to_contain_text(f"{len(changed)} candidates")
    assert sum(map(int, page.locator(".matrix td a").all_inner_texts())) == len(changed)
