"""Many classes in the panel, and the page of an offline pack."""

import csv
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from playwright.sync_api import expect

import gen_testing
from gen_testing.runs.votes import Item
from gen_testing.validation.annotations import open_annotations
from gen_testing.validation.questions import Questions
from tests.support import planted, thousand
from tests.support.helpers import candidates, run_with_classes
from tests.support.panel import Validator, answers, open_pack, save_pack, votes

NAMES = [f"thing {number}" for number in range(1000)]
SMALL_PHONE = {"width": 375, "height": 553}


@pytest.fixture
def run(build_once):
    def build(folder):
        run_with_classes(folder / "run", NAMES, classes="0-59")

    return shutil.copytree(build_once("short-lists", build) / "run", Path("run"))


def offered(page):
    return [
        NAMES.index(text[:-1].strip()) for text in page.locator("#classes button").all_inner_texts()
    ]


def test_a_list_has_both_labels_and_neither_stands_out_by_its_place(run):
    places = Counter()
    with open_annotations([run]) as annotations:
        questions = Questions(annotations)
        for candidate in annotations.candidates:
            options = questions.ask(Item(candidate.image_key)).options
            assert {candidate.label, candidate.predicted} < set(options)
            assert len(set(options)) == 6 and all(questions.examples.get_pictures(options))
            places[options.index(candidate.label)] += 1
    assert len(places) == 6 and max(places.values()) < places.total() / 3


def test_the_classes_beside_a_prediction_that_was_not_searched_have_pictures():
    run = run_with_classes("run", NAMES, classes="500-505")  # all are read as class 0
    with open_annotations([run]) as annotations:
        questions = Questions(annotations)
        for image in annotations.asked:
            options = questions.ask(Item(image)).options
            assert {0, 1} < set(options) and all(questions.examples.get_pictures(options))


@pytest.mark.parametrize(("count", "has_pictures"), [(5, True), (1, False)])
def test_a_whole_scan_of_many_folders_has_what_its_photos_allow(count, has_pictures):
    """The model has labels outside the folders. A class's only photo cannot be its example."""
    run = thousand.scan("scan", range(3, 1000, 25), count, limit=20 * count)
    with open_annotations([run]) as annotations:
        questions = Questions(annotations)
        examples = questions.examples
        assert annotations.other_labels and examples.practice and len(examples.checks) >= 5
        shown = {image for images in examples.by_class.values() for image in images}
        plain = examples.practice.keys() | examples.checks.keys()
        assert not shown & plain
        assert not (shown | plain) & {c.source_key for c in annotations.candidates}
        for item in (*map(Item, annotations.asked), *(Item(key, 0) for key in examples.checks)):
            assert any(examples.get_pictures(questions.ask(item).options)) == has_pictures


def test_a_validator_answers_from_a_short_list_on_a_small_phone(browser, serve, run):
    ada = Validator(browser, serve(run), "ada", viewport=SMALL_PHONE)
    for name in ("enlarged", "none", "unsure", "undo"):
        expect(ada.page.locator(f"#{name}")).to_be_in_viewport(ratio=1)
    expect(ada.page.locator("#classes button img")).to_have_count(6)
    options = offered(ada.page)
    ada.press("3")
    (given,) = votes(run)
    assert (given.answer, list(given.options)) == (options[2], options)
    start = next(reply for reply in ada.replies if reply.url.endswith("/start"))
    assert start.text().count("data:image") <= 5 * (1 + 6)  # the practice, with its lists


@pytest.mark.parametrize("column", ["short_list", "Short List", "shortlist"])
def test_guesses_are_estimated_from_verdicts_for_the_other_classes_of_a_list(run, cli, column):
    lines = [f"id;validator;answer;{column}"]
    for place, row in enumerate(candidates(run)[:20]):
        answer = 900 if place < 4 else row["class"]
        lines += [f"{row['id']};{who};{answer};{row['class']} 0 900 901 902 903" for who in "ab"]
    Path("votes.csv").write_text("\n".join(lines))
    gen_testing.import_votes(run, file="votes.csv")
    found = gen_testing.report(run, offline=True)["short_list"]
    assert (found["judged"], found["valid"], found["valid_less_guessed"]) == (20, 16, 15)
    assert "guess" in cli("report", run).stdout
    gen_testing.export_votes(run, file="out.csv")
    rows = list(csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 40 and all(row["short_list"].endswith(" 903") for row in rows)


@pytest.mark.parametrize("names", [NAMES[:12], NAMES])
def test_a_pack_and_the_panel_have_the_same_keys(browser, serve, cli, names):
    run = run_with_classes("run", names, classes="0-9")
    cli("votes", "pack", run, "--out", "pack")
    pack = browser.new_page()
    pack.goto(Path("pack/index.html").absolute().as_uri())
    pack.get_by_label("Your name").fill("bo")
    pack.keyboard.press("Enter")
    expected = list("0123456789ab" if len(names) == 12 else "123456")
    for page in (pack, Validator(browser, serve(run), "ada").page):
        expect(page.locator("#classes kbd")).to_have_text(expected)


@pytest.mark.parametrize("has_many_classes", [False, True])
def test_a_pack_is_answered_by_keyboard_and_its_file_is_imported(
    browser, cli, config, has_many_classes
):
    if has_many_classes:
        run = run_with_classes("run", NAMES, classes="0-9")
    else:
        run = planted.distinct_run("run", config, seeds="0-2")
    cli("votes", "pack", run, "--out", "pack")
    page = browser.new_context(offline=True, viewport=SMALL_PHONE).new_page()

    def sign_in():
        page.goto(Path("pack/index.html").absolute().as_uri())
        page.get_by_label("Your name").fill('Zoë, "Z"')
        page.keyboard.press("Enter")

    def press(key, answered):
        page.wait_for_timeout(300)
        page.keyboard.press(key)
        expect(page.locator("#progress")).to_contain_text(f"{answered} of")

    page.on("dialog", lambda dialog: dialog.accept())
    sign_in()
    chosen = offered(page)[1] if has_many_classes else 2
    for key, answered in (("2", 1), ("u", 2), ("Backspace", 1), ("n", 2)):
        press(key, answered)
    sign_in()  # the browser remembers
    press("u", 3)
    assert page.evaluate("document.documentElement.scrollWidth") <= SMALL_PHONE["width"]
    gen_testing.import_votes(run, file=save_pack(page))
    assert sorted(answers(run)) == [-2, -1, chosen]
    assert {vote.validator for vote in votes(run)} == {'Zoë, "Z"'}
    assert all(bool(vote.options) == has_many_classes for vote in votes(run))


def test_a_slow_double_click_answers_one_image(browser, serve, cli, run):
    """The second click lands on another class, since each image has its own list."""
    cli("votes", "pack", run, "--out", "pack")
    for page in (open_pack(browser.new_context(), "bo"), Validator(browser, serve(run), "a").page):
        page.evaluate("window.time = performance.now() + 1000; performance.now = () => time")
        for name, answered in (("#classes button", 1), ("#classes button", 2), ("#undo", 1)):
            page.locator(name).first.click()
            expect(page.locator("#progress")).to_contain_text(re.compile(f"^{answered} "))
            page.wait_for_timeout(100)  # for the next image
            page.evaluate("time += 400")
            page.locator(name).first.click()
            page.evaluate("time += 1000")
        expect(page.locator("#progress")).to_contain_text(re.compile("^1 "))
    assert len(votes(run)) == 1


@pytest.mark.parametrize("key", ["0", "Backspace", None])
def test_an_older_tab_of_a_pack_loses_no_answer(browser, cli, config, key):
    run = planted.distinct_run("run", config, seeds="0-2")
    cli("votes", "pack", run, "--out", "pack")
    context = browser.new_context()
    # As in a tab that the browser has frozen, which is not told of changes.
    context.add_init_script("addEventListener('storage', (e) => e.stopImmediatePropagation())")
    older = open_pack(context, "bo")
    older.keyboard.press("n")
    newer = open_pack(context, "Bo")
    for answered in (2, 3):
        newer.keyboard.press("1")
        expect(newer.locator("#progress")).to_contain_text(f"{answered} of")
        newer.wait_for_timeout(300)
    if key:
        older.keyboard.press(key)
        expect(older.locator("#message")).to_contain_text("out of date")
    gen_testing.import_votes(run, file=save_pack(older))
    assert sorted(answers(run)) == [-1, 1, 1]
