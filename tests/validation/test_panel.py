"""The panel in a real browser, against a real server. The tests play the validators."""

import io
import json
import re
import shutil
import socket
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import gen_testing
from gen_testing.images import data_uri, encode_png
from gen_testing.runs.database import open_store
from gen_testing.validation.annotations import open_annotations
from gen_testing.validation.panel.api import compute_study_id
from gen_testing.validation.panel.logins import MAX_FAILURES, LoginError, Logins
from gen_testing.validation.queue import Queue
from tests.support import planted
from tests.support.helpers import candidates, query, run_with_classes, saved_images
from tests.support.panel import Validator, answers, choose, votes
from tests.support.proxy import reverse_proxy

HOSTILE = "<img src=x onerror=document.title='ran'> ${7*7} {{7*7}}"


@pytest.fixture
def run(config):
    return planted.distinct_run("run", config, seeds="0-5")  # 12 candidates


def test_two_validators_at_once_a_third_for_the_dispute_and_nothing_on_the_wire(
    browser, serve, run
):
    panel = serve(run)
    ada, bo = Validator(browser, panel, "ada"), Validator(browser, panel, HOSTILE)
    disputed, orders = saved_images(run)[0], {ada: [], bo: []}
    while waiting := [validator for validator in (ada, bo) if not validator.is_done]:
        for validator in waiting:
            orders[validator].append(validator.pixels.tobytes())
            doubts = validator is bo and np.array_equal(bo.pixels, disputed)
            validator.press("u" if doubts else validator.nearest_class)
    assert orders[ada] != orders[bo]
    assert {image.tobytes() for image in saved_images(run)} < set(orders[ada])  # and a check
    found = gen_testing.report(run, offline=True)
    assert (found["validated"], found["valid"], found["disputed"]) == (12, 11, 1)

    lead = browser.new_page()
    lead.goto(panel.lead_url)
    expect(lead.locator("#progress")).to_contain_text("11 of 12 images")
    expect(lead.locator("#progress tbody th").first).to_have_text(HOSTILE)
    lead.get_by_role("tab", name="Gallery").click()
    choose(lead, "Verdict", "Disputed")
    expect(lead.locator("#gallery .card")).to_have_count(1)
    expect(lead.locator("#gallery")).to_contain_text(f"{HOSTILE}: unsure")
    assert lead.title() == "Study lead"

    cy = Validator(browser, panel, "cy")
    while not cy.is_done:
        cy.press(cy.nearest_class)
    found = gen_testing.report(run, offline=True)
    assert (found["valid"], found["disputed"], found["raw_agreement"]) == (
        12,
        0,
        pytest.approx(11 / 12),
    )
    assert [record["answers"] for record in found["validators"]] == [12, 12, 1]
    assert all(
        r["checks_passed"] == r["checks"] and r["median_seconds"] > 0 for r in found["validators"]
    )
    choose(lead, "Verdict", "Faults")
    expect(lead.locator("#gallery img")).to_have_count(2 * 12)  # each beside its source

    lead.get_by_role("tab", name="Progress").click()
    lead.get_by_label("Validator").fill("ada")
    lead.keyboard.press("Enter")
    lead.get_by_role("button", name="Exclude").click()
    expect(lead.locator("#progress")).to_contain_text("0 of 12 images")
    expect(cy.page.locator("#question")).to_be_visible()  # her images reach the open page
    assert sum(vote.who == "ada" for vote in votes(run)) == len(orders[ada])

    secrets = {row[key] for row in candidates(run) for key in ("id", "image", "arm", "probe")}
    secrets |= {
        panel.lead_url.partition("key=")[2],
        "onerror=document.title",
        str(Path(run).absolute()),
    }
    for reply in list(ada.replies):  # her open page goes on adding to them
        assert reply.url.startswith(panel.url)
        if "/assets/" not in reply.url:  # Gradio's own, the same for every app
            sent = reply.url + reply.text()
            assert not [secret for secret in secrets if secret in sent]
        if reply.url.endswith(("/next", "/answer")):
            assert reply.json().keys() == {"id", "image", "previous", "answered", "left", "stale"}


def test_undo_refresh_double_clicks_stale_tabs_and_a_killed_server(browser, serve, run):
    panel = serve(run)
    ada = Validator(browser, panel, "ada", practise=True)
    ada.key("n")
    expect(ada.page.locator("#message")).to_contain_text("This one is")
    for number in (1, 2, 3):
        expect(ada.progress).to_contain_text(f"Practice {number} of 3")
        ada.key(ada.nearest_class)
    ada.shows(0)
    assert votes(run) == []

    first = ada.pixels
    ada.press("n")
    ada.press("Backspace", -1)
    np.testing.assert_array_equal(ada.pixels, first)
    ada.press("2")
    assert [vote.answer for vote in votes(run)] == [2]

    second = ada.pixels
    ada.page.reload()
    ada.shows(1)
    np.testing.assert_array_equal(ada.pixels, second)

    # The second click comes just after the next image has appeared.
    ada.page.evaluate("""async () => {
        const button = document.querySelector("#none");
        const now = performance.now() + 1000;
        performance.now = () => now;  // however slow this machine is
        button.click();
        const progress = document.querySelector("#progress");
        while (parseInt(progress.textContent) !== 2) await new Promise(requestAnimationFrame);
        button.click();
        document.dispatchEvent(new KeyboardEvent("keydown", { key: "1" }));  // a finger slips
        performance.now = () => now + 300;
        button.click();
        delete performance.now;
    }""")
    expect(ada.page.locator("#message")).to_contain_text("ignored")
    ada.page.reload()
    stale = Validator(browser, panel, "Ada")
    stale.shows(2)
    ada.shows(2)
    ada.press("0")
    stale.key("1")
    expect(stale.page.locator("#message")).to_contain_text("out of date")
    assert sorted(vote.answer for vote in votes(run)) == [-1, 0, 2]
    np.testing.assert_array_equal(stale.pixels, ada.pixels)

    under_way = ada.pixels
    panel.kill()
    ada.key("u")
    expect(ada.page.locator("#message")).to_contain_text("not saved yet")
    np.testing.assert_array_equal(ada.pixels, under_way)
    panel.start()
    ada.shows(4)
    last = max(votes(run), key=lambda vote: vote.at)
    (stored,) = query(run, "SELECT png FROM images WHERE image = ?", last.image)
    assert last.answer == -2
    np.testing.assert_array_equal(Image.open(io.BytesIO(stored["png"])), under_way)


def test_the_lead_sees_explanations_and_walks_from_a_find_to_its_source(browser, serve, refereed):
    run = gen_testing.generate("guided", config=refereed, probes="guided", classes=2)
    settings = {"base": str(refereed), "search": {"ladder": [1, 0.9537, 0.6]}}
    settings["probe"] = {"style_mix": {"screen": False}, "frontier": {"budget": 60}}
    probes = "first-flip,style-mix,frontier,random"
    others = gen_testing.generate(
        "others", config=settings, probes=probes, cutoff=6, classes=2, seeds="0-7"
    )
    lead = browser.new_page()
    gen_testing.explain(run, limit=2, mutants=50)
    lead.goto(serve(run, others).lead_url)
    lead.get_by_role("tab", name="Explanations").click()
    expect(lead.locator("#gallery-explanations img")).to_have_count(12)
    lead.get_by_role("tab", name="Explorer").click()
    explorer = lead.locator("#explorer")
    expect(explorer).to_contain_text("now: read as dark")

    def load(folder, row):
        """The explorer must show the stored source, if there is one, and the stored image."""
        lead.get_by_label("Start from a candidate").fill(row["id"])
        lead.get_by_label("Start from a candidate").press("Enter")
        with open_store(folder) as store:
            stored = [store.pixels(row[key]) for key in ("source_image", "image") if row[key]]
        expect(explorer.locator("img")).to_have_count(len(stored))
        for image, pixels in zip(explorer.locator("img").all(), stored, strict=True):
            expect(image).to_have_attribute("src", data_uri(encode_png(pixels)))

    # For each probe, the find whose source has the lowest ψ.
    finds = query(
        others,
        "SELECT flips.*, probe, min(psi_accept) AS psi FROM flips JOIN arms USING (arm) "
        "JOIN trials USING (block, arm, class, seed) GROUP BY probe ORDER BY probe",
    )
    assert [row["probe"] for row in finds] == sorted(probes.split(","))
    assert finds[0]["psi"] == 0.9537  # salvaged
    for row in finds:
        load(others, row)

    load(run, query(run, "SELECT * FROM flips WHERE id = ?", candidates(run)[0]["id"])[0])
    expect(explorer).to_contain_text("source: read as bright")
    expect(explorer).to_contain_text("now: read as dark")
    lead.get_by_label("number input for Share of the guided move").fill("0.01")
    expect(explorer).to_contain_text("now: read as bright")
    expect(explorer).to_contain_text("as the run recorded it")
    lead.get_by_label("Seed", exact=True).fill("99")
    expect(explorer).not_to_contain_text("as the run recorded it")


def test_exact_pixels_on_a_phone_and_the_explorer(browser, serve, run):
    panel = serve(run)
    phone = {"viewport": {"width": 360, "height": 640}, "device_scale_factor": 2, "has_touch": True}
    ada = Validator(browser, panel, "ada", is_mobile=True, **phone)
    boxes = {
        name: ada.page.locator(f"#{name}").bounding_box() for name in ("enlarged", "actual", "undo")
    }
    factor, rest = divmod(boxes["enlarged"]["width"], planted.SIZE)
    assert (factor >= 8, rest, boxes["actual"]["width"]) == (True, 0, planted.SIZE)
    assert boxes["undo"]["y"] + boxes["undo"]["height"] <= 640
    assert ada.page.evaluate("document.documentElement.scrollWidth") <= 360
    seen = np.asarray(
        Image.open(io.BytesIO(ada.page.locator("#enlarged").screenshot())).convert("L")
    )
    step = 2 * int(factor)
    for offset in (3, step - 2):  # near both edges of each square, where smoothing would show
        np.testing.assert_array_equal(seen[offset::step, offset::step][:20, :20], ada.pixels)
    ada.page.wait_for_timeout(260)
    ada.page.get_by_role("button", name="bright").tap()
    ada.shows(1)

    lead = browser.new_page()
    lead.goto(panel.lead_url)
    lead.get_by_role("tab", name="Explorer").click()
    explorer = lead.locator("#explorer")
    expect(explorer).to_contain_text("now: read as dark")
    lead.get_by_label("Layers").fill(str(planted.LAYER))
    lead.get_by_label("number input for λ").fill("0.9")
    expect(explorer).to_contain_text("now: read as middle")
    lead.get_by_label("Start from a candidate").fill(candidates(run)[-1]["id"])
    lead.keyboard.press("Enter")
    expect(explorer).to_contain_text("source: read as bright")
    expect(explorer).to_contain_text("a flip")
    lead.get_by_role("link", name="Lock it").click()
    expect(lead.get_by_label("Your name")).to_be_visible()
    lead.evaluate("history.back()")
    expect(lead.locator("body")).to_contain_text("for the study lead")


def test_in_a_full_list_of_many_classes_a_few_letters_choose_one(browser, serve):
    names = [f"{colour} {thing}" for colour in ("red", "green", "blue") for thing in range(40)]
    names[0] = HOSTILE
    run = run_with_classes("run", names)
    ada = Validator(browser, serve(run, "--full-list"), "ada")
    expect(ada.page.locator("#classes button").first).to_have_text(HOSTILE)
    ada.page.keyboard.type("blue 3")
    ada.press("Enter")
    ada.page.keyboard.type("n 1")
    ada.page.keyboard.press("ArrowDown")
    ada.press("Enter")
    ada.press("-")
    ada.raw_key("-", "Digit6")  # AZERTY
    expect(ada.page.locator("#search")).to_have_value("6")
    ada.press("Enter")
    ada.hold("-")
    ada.shows(5)
    expect(ada.page.locator("#search")).to_have_value("")
    chosen = [names.index(name) for name in ("blue 3", "green 10", "red 6")]
    assert answers(run) == [*chosen[:2], -1, chosen[2], -1]


def test_a_held_key_votes_once_and_every_layout_gives_the_class_on_the_key(browser, serve):
    names = [str(number) for number in range(1, 11)]  # "10" gets the key 0
    run = run_with_classes("run", names, seeds="0-1")
    ada = Validator(browser, serve(run), "ada")
    presses = [
        ("-", "Digit6", False, "6"),  # AZERTY
        ("6", "Digit6", True, "6"),
        ("-", "Digit6", True, "6"),  # with Caps Lock
        ("à", "Digit0", False, "10"),
        ("?", "KeyM", True, "unsure"),
        ("-", "Slash", False, "none"),  # QWERTZ
        ("+", "Digit1", False, "1"),  # Czech
        ("0", "Backquote", False, "10"),  # Hungarian
        ("т", "KeyN", False, "none"),  # Russian
        ("?", "Digit7", True, "unsure"),
        ("ArrowLeft", "Numpad4", False, "4"),  # without Num Lock
        ("7", "Numpad7", False, "7"),
    ]
    for count, (key, code, shift, _) in enumerate(presses, 1):
        ada.raw_key(key, code, shift=shift)
        ada.shows(count)
    ada.raw_key("^", "Digit6", shift=True)  # no answer on a US keyboard
    ada.raw_key("ö", "Digit0")  # nor on a Hungarian one
    given = [(*names, "unsure", "none")[answer] for answer in answers(run)]
    assert given == [press[-1] for press in presses]

    for button, key in (("#none", "Enter"), ("#unsure", "Space"), ("#undo", "Enter")):
        ada.page.locator(button).focus()
        ada.hold(key)
    ada.shows(len(presses) + 1)
    ada.press("3")
    stored = query(run, "SELECT answer FROM votes ORDER BY vote")[len(presses) :]
    assert [row["answer"] for row in stored] == [-1, -2, None, 2]


def test_pages_left_open_reload_for_another_study_and_cannot_change_it(browser, serve, run):
    other = shutil.copytree(run, "other")  # the same images, so the same blind ids
    rename = "UPDATE meta SET value = replace(value, 'dark', 'night') WHERE key = 'settings'"
    query(other, rename)
    panel = serve(run)
    ada, idle = Validator(browser, panel, "ada"), Validator(browser, panel, "bo")
    lead = browser.new_context().new_page()
    pending = set()
    lead.on("request", pending.add)
    lead.on("requestfinished", pending.discard)
    lead.on("requestfailed", pending.discard)
    lead.goto(panel.lead_url)
    expect(lead.locator("#progress")).to_contain_text("Nobody has answered")
    old = json.loads(panel.ask("panel/study")[1])
    for page in (ada.page, lead):  # these two act before they have noticed
        page.route("**/panel/study", lambda route: route.abort())
    # Gradio gives a page up if the server stops during an update, so let the last one end.
    lead.evaluate("checkServer()")
    while any("/queue/" in request.url for request in pending):
        lead.wait_for_timeout(50)
    panel.restart(other)

    # A program that names no study is served as before.
    turn = json.loads(panel.ask("panel/next", {"name": "cy"})[1])
    request = {"name": "cy", "id": turn["id"], "answer": 1}
    for route in ("start", "next", "answer"):
        assert panel.ask(f"panel/{route}", request | old)[0] == 409
    assert panel.ask("panel/answer", request)[0] == 200
    assert panel.ask("panel/undo", request | old)[0] == 409

    ada.key("0")
    for validator in (ada, idle):
        expect(validator.page.locator("#message")).to_contain_text("The study has changed")
        expect(validator.page.locator("#classes button").first).to_contain_text("night")
        expect(validator.progress).to_contain_text("Practice 1")
    assert (votes(run), [vote.who for vote in votes(other)]) == ([], ["cy"])

    lead.context.request.get(panel.lead_url)  # the new link in another tab unlocks the old one
    lead.get_by_label("Validator").fill("cy")
    lead.keyboard.press("Enter")
    lead.get_by_role("button", name="Exclude").click()
    expect(lead.get_by_text("belongs to another study")).to_be_visible()
    assert query(other, "SELECT * FROM excluded") == []
    lead.unroute("**/panel/study")
    expect(lead.get_by_text("other · This view shows")).to_be_visible()


def test_the_study_id_changes_with_what_an_open_page_relies_on(run, config):
    def study_id(*runs, origin="person", has_logins=False):
        with open_annotations(runs) as annotations:
            return compute_study_id(Queue(annotations, origin), has_logins=has_logins)

    copy, first = shutil.copytree(run, "copy"), study_id(run)
    planted.distinct_run(run, config, seeds="6")
    assert study_id(Path(run).absolute()) == first
    assert study_id(run, copy) == study_id(copy, run)
    others = [study_id(copy), study_id(run, copy)]
    others += [study_id(run, origin="simulated"), study_id(run, has_logins=True)]
    query(run, "UPDATE meta SET value = replace(value, 'dark', 'night') WHERE key = 'settings'")
    assert len({first, *others, study_id(run)}) == 6


def test_both_pages_work_under_a_sub_path_of_a_proxy(browser, serve, run):
    panel = serve(run)
    key = panel.lead_url.removeprefix(panel.url)
    for prefix in ("study", "//study", "/a/../b", "/a;b", "/a, /b"):
        assert panel.ask("", **{"X-Forwarded-Prefix": prefix})[0] == 400
    headers = {"X-Forwarded-Prefix": "/study/", "X-Forwarded-Proto": "https"}
    reply = browser.new_context().request.get(panel.lead_url, headers=headers, max_redirects=0)
    assert reply.headers["location"] == "/study/lead/"
    assert {"Path=/study/lead", "Secure"} < set(reply.headers["set-cookie"].split("; "))

    # The sub-path begins like the panel's own routes, and must not be taken for one.
    with reverse_proxy(panel.port, "/panel/lead") as (panel.url, outside):
        ada = Validator(browser, panel, "ada")
        ada.press("0")
        assert panel.ask("lead/config")[0] == 403
        lead, replies = browser.new_page(), ada.replies
        lead.on("response", lambda reply: replies.append(reply))
        lead.goto(panel.url + key)
        expect(lead.locator("#progress tbody th")).to_have_text("ada")  # through Gradio's queue
        assert lead.url == f"{panel.url}lead/"
        lead.get_by_role("link", name="Lock it").click()
        expect(lead.get_by_label("Your name")).to_be_visible()
        assert (lead.url, lead.context.cookies()) == (panel.url, [])
        assert [r.url for r in replies if r.status >= 400 or not r.url.startswith(panel.url)] == []
    assert set(outside) <= {"/favicon.ico"}  # which the browser asks for by itself


def test_the_server_hands_out_nothing_else(serve, run):
    panel = serve(run)
    record = Path(run, "run.db").absolute()
    for path in (
        f"gradio_api/file={record}",
        "gradio_api/file=run/candidates.csv",
        "run/candidates.csv",
        "assets/../../app.py",
        "static/%2e%2e/%2e%2e/__init__.py",
        "gradio_api/info",
        "openapi.json",
    ):
        assert panel.ask(path)[0] == 404, path
    assert panel.ask("gradio_api/upload", {})[0] == 404
    for path in ("lead", "lead/", "lead/config", "lead/?key=guess"):
        assert panel.ask(path)[0] == 403
    assert panel.ask("lead/gradio_api/queue/join", {"fn_index": 0, "data": []})[0] == 403
    cookie = f"lead-{panel.port}={panel.lead_url.partition('key=')[2]}"
    assert panel.ask("lead/config", Cookie=cookie)[0] == 200
    assert panel.ask(f"lead/gradio_api/file={record}", Cookie=cookie)[0] == 404

    assert panel.ask("panel/next", {"name": "ada"})[0] == 200
    assert panel.ask("panel/next", {"name": "ada"}, Host="elsewhere.example")[0] == 403
    assert panel.ask("panel/next", {"name": "ada"}, **{"Content-Type": "text/plain"})[0] == 415
    assert panel.ask("panel/next", {"name": "a" * 70_000})[0] == 413
    for body in ({"name": " "}, {"name": "\ud800"}, {"name": "ada", "id": "q0", "answer": 0}, {}):
        assert panel.ask("panel/answer", {"id": "q0", "answer": 0} | body)[0] == 400
    assert json.loads(panel.ask("config")[1])["analytics_enabled"] is False


def test_logins(browser, serve, run):
    Path("logins.csv").write_text("Name;Password\r\nAda;correct horse\r\n", "utf-8-sig")
    panel = serve(run, "--logins", "logins.csv")
    for body in ({"name": "ada"}, {"name": "ada", "password": "wrong"}, {"name": "bo"}):
        for route in ("start", "next", "answer", "undo"):
            status, content = panel.ask(f"panel/{route}", body | {"id": "q0", "answer": 0})
            assert (status, b"image" in content) == (401, False)
    ada = Validator(browser, panel, "ada", "correct horse")
    ada.press("0")
    # As after a restart with another password for her.
    changed = json.dumps({"name": "ada", "password": "old", "id": "q0", "answer": 0})
    ada.page.route(re.compile("/panel/(answer|start)"), lambda r: r.continue_(post_data=changed))
    ada.key("1")
    expect(ada.page.get_by_label("Password")).to_be_visible()
    expect(ada.page.locator("#message")).to_contain_text("password is wrong")
    assert [vote.validator for vote in votes(run)] == ["Ada"]


@pytest.mark.parametrize(
    "text",
    [
        "ada,a:b c",
        "Staff\nPassword,Note,Name\na:b c,,ada",
        '# staff\n\nADA : "a:b c"\n',
        'name\tpassword\n"ada"\t"a:b c"\t\n',
    ],
)
def test_a_logins_file_as_people_write_it_and_guessing_is_slowed(text):
    Path("logins").write_text(text)
    logins = Logins(Path("logins"))
    assert logins.check("Ada", "a:b c", "here").lower() == "ada"
    for attempt in range(MAX_FAILURES + 1):
        with pytest.raises(LoginError) as caught:
            logins.check("ada", "guess", "there")
        assert caught.value.status == (401 if attempt < MAX_FAILURES else 429)
    assert logins.check("ada", "a:b c", "here")


def test_bad_requests_are_refused_before_serving(refused, config, run):
    assert "--logins" in refused("annotate", run, "--host", "0.0.0.0")
    Path("logins.csv").write_text("ada,secret\nbo\n")
    assert "line 2" in refused("annotate", run, "--logins", "logins.csv")
    assert "Choose 2-100" in refused("annotate", run, "--port", 0, "--validators", 1)
    assert "Choose 1 or more" in refused("annotate", run, "--port", 0, "--sample", 0)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in refused("annotate", run, "--port", taken.getsockname()[1])
    empty = planted.distinct_run("empty", config, classes=1)
    assert "no candidate" in refused("annotate", empty, "--port", 0)


def test_signing_out_frees_the_image_and_a_lost_undo_can_be_repeated(serve, config):
    panel = serve(planted.distinct_run("run", config, seeds=0, classes=0))  # one candidate

    def ask(route, name, **values):
        return json.loads(panel.ask(f"panel/{route}", {"name": name} | values)[1])

    first = ask("next", "ada")["id"]
    assert (ask("next", "bo")["id"], ask("next", "cy")["id"]) == (first, None)
    ask("leave", "bo")
    assert ask("next", "cy")["id"] == first
    ask("answer", "ada", id=first, answer=0)
    assert ask("undo", "ada", id=first) == ask("undo", "ada", id=first) | {"stale": False}
