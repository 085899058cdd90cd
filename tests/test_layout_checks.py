"""The general checks of a page find each fault that they are for."""

from tests.support import layout

FAULTS = {
    "scrolls sideways": "<p style='width: 900px'>wide</p>",
    "hidden at the side": "<div style='overflow: auto'><p style='width: 900px'>a</p></div>",
    "cut off below": "<p style='height: 5px; overflow: hidden'>low</p>",
    "outside its box": "<p style='width: 20px'>alligator</p>",
    '"alligator" is broken': "<p style='width: 30px; overflow-wrap: anywhere'>alligator</p>",
    '"--max-loss" is broken': "<p style='width: 50px'>--max-loss</p>",
    "out of reach": "<button style='position: fixed; top: 900px'>Undo</button>",
    "a broken picture": "<img src='data:,' width=9 height=9 alt=a style='display: block'>",
    "a control character": "<p>cat\u202egpj</p>",
    "not a readable name": "<p>n01698640 read as platypus</p>",
}


def test_each_fault_is_found_and_a_sound_page_has_none(browser):
    page = browser.new_context(viewport={"width": 320, "height": 568}).new_page()
    for fault, content in FAULTS.items():
        page.set_content(f"<!doctype html>{content}")
        assert fault in " ".join(layout.list_faults(page))
    page.set_content("<!doctype html><p>n01698640/1.png is an alligator <a href=#>here</a></p>")
    assert layout.list_faults_at_each_size(page) + layout.list_faults_on_paper(page) == []
