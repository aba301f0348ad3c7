"""Templates filled in. Every value is escaped, and a page loads and runs nothing."""

import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from regsysid import __version__
from regsysid._page.svg import layout, legend
from regsysid._text import cell, number


def render_page(template: Path, **context: object) -> str:
    """Fill in a template.

    It extends "page.html", whose blocks are ``title`` and ``body``, and may import the macros
    ``chart(Chart)`` and ``table(Table)`` from "parts.html".
    """
    return _environment(template.parent).get_template(template.name).render(context)


@cache
def _environment(folder: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader([folder, Path(__file__).parent]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else _lines(value),
    )
    environment.globals.update(layout=layout, legend=legend, version=__version__)
    environment.filters.update(number=number, cell=cell, prose=_prose)
    return environment


def _prose(text: str) -> str:
    """No line ends between a number and its percent sign, or its seconds."""
    return re.sub(r"(?<=\d) (?=%|s\b)", "\N{NO-BREAK SPACE}", text)


def _lines(value: object) -> str:
    return "\n".join(map(cell, value.split("\n"))) if isinstance(value, str) else cell(value)
