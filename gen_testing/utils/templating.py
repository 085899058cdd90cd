"""Render HTML from templates, with users' text escaped."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from gen_testing.utils.class_names import class_name
from gen_testing.utils.formatting import format_count


def render(template: Path, **values: object) -> str:
    return _environment(template.parent).get_template(template.name).render(values)


@cache
def _environment(folder: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(folder),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["n"] = "{:,}".format
    environment.globals.update(class_name=class_name, format_count=format_count)
    return environment
