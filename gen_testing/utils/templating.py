"""Render HTML from templates, with users' text escaped."""

import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from gen_testing.utils.class_names import class_name
from gen_testing.utils.formatting import format_count, printable


def render(template: Path, **values: object) -> str:
    return load_environment(template.parent).get_template(template.name).render(values)


@cache
def load_environment(folder: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(folder),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_make_printable,
    )
    environment.filters.update(n="{:,}".format, code_spans=_mark_code_spans)
    environment.globals.update(class_name=class_name, format_count=format_count)
    return environment


def _make_printable(value: object) -> object:
    """Write control characters as escapes, so that a name cannot reorder the text after it."""
    if isinstance(value, Markup):
        return Markup(printable(value))
    return printable(str(value)) if isinstance(value, str | Path) else value


def _mark_code_spans(text: str) -> Markup:
    """Escape a message, and show what it has in backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))
