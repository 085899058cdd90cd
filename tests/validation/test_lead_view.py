"""The study lead's view in a real browser."""

from playwright.sync_api import expect

from tests.support import planted
from tests.support.helpers import candidates
from tests.support.panel import Validator, choose


def test_it_updates_itself_pages_filters_explores_and_notices_a_restart(browser, serve, config):
    panel = serve(run := planted.distinct_run("run", config, seeds="0-19"))  # 40 candidates
    lead = browser.new_context(viewport={"width": 390, "height": 800}).new_page()
    lead.goto(panel.lead_url)
    expect(lead.locator("#progress")).to_contain_text("Nobody has answered")
    Validator(browser, panel, "ada").press("0")
    expect(lead.locator("#progress tbody th")).to_have_text("ada")
    assert lead.evaluate("document.documentElement.scrollWidth") <= 390

    lead.set_viewport_size({"width": 1280, "height": 800})
    lead.get_by_role("tab", name="Gallery").click()
    cards, explorer = lead.locator("#gallery .card"), lead.locator("#explorer")
    expect(cards).to_have_count(30)
    lead.locator("#gallery").get_by_role("button", name="Next").first.click()
    expect(cards).to_have_count(len(candidates(run)) - 30)
    cards.last.get_by_role("button", name="Explore").click()
    expect(explorer).to_contain_text("a flip")
    with lead.expect_response("**/gradio_api/queue/data*"):
        lead.get_by_role("tab", name="Gallery").click()
    expect(cards.last).to_be_in_viewport()
    expect(lead.locator("#gallery")).not_to_contain_text("sample")
    lead.locator("#gallery").get_by_role("button", name="Previous").last.click()  # still on page 2
    expect(cards).to_have_count(30)
    lead.get_by_label("Search").fill("no such name")
    expect(lead.locator("#gallery")).to_contain_text("No candidate fits all these filters")
    lead.get_by_label("Search").fill("")
    choose(lead, "Of class", "bright")
    expect(cards).to_have_count(20)
    cards.first.get_by_role("button", name="Explore").click()
    expect(explorer).to_contain_text("source: read as bright")
    lead.get_by_label("Start from a candidate").fill("mistyped")
    lead.keyboard.press("Enter")
    expect(lead.get_by_text("No candidate has that id")).to_be_visible()
    expect(explorer).to_contain_text("source: read as bright")

    panel.restart(run)
    expect(lead.locator("#connection")).to_contain_text("new key")


def test_locking_blanks_every_tab_of_the_lead(browser, serve, config):
    panel = serve(planted.distinct_run("run", config, seeds=0))
    context = browser.new_context()
    first, second, elsewhere = context.new_page(), context.new_page(), browser.new_page()
    for page in (first, second, elsewhere):
        page.goto(panel.lead_url)
        expect(page.locator("#progress")).to_contain_text("Nobody has answered")
    assert panel.ask("lead/lock")[0] == 200  # without the key, this locks nobody out
    assert elsewhere.request.get(panel.url + "lead/alive").status == 204

    second.route("**/alive", lambda route: route.abort())  # it must not depend on asking
    first.get_by_role("link", name="Lock it").click()
    for page in (second, elsewhere):
        expect(page.locator("body")).to_contain_text("was locked")
        assert "Nobody has answered" not in page.content()
        assert page.request.get(panel.url + "lead/config").status == 403
    elsewhere.goto(panel.lead_url)
    expect(elsewhere.locator("#progress")).to_contain_text("Nobody has answered")
