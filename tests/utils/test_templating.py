"""Filters of the page templates."""

from pathlib import Path

from gen_testing.utils.templating import render


def test_backticks_become_code_and_the_rest_stays_text():
    (template := Path("page.html").absolute()).write_text("{{ text | code_spans }}")
    page = render(template, text="<b> and `gen-testing <i>`")
    assert page == "&lt;b&gt; and <code>gen-testing &lt;i&gt;</code>"
