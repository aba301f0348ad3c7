"""MkDocs hooks: patterns in the navigation, and equations that need no script and no network."""

import html
import re
from pathlib import Path

from latex2mathml.converter import convert

EQUATION = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_config(config):
    """Expand each section's patterns to the pages that no earlier entry has taken."""
    docs, taken = Path(config.docs_dir), set()
    for section in config.nav:
        (patterns,) = section.values()
        found = (page for pattern in patterns for page in sorted(docs.glob(pattern)))
        pages = dict.fromkeys(page.relative_to(docs).as_posix() for page in found)
        patterns[:] = [page for page in pages if page not in taken]
        taken.update(pages)


def on_page_content(content, **_):
    """Turn each equation that the arithmatex extension has marked from LaTeX into MathML."""

    def mathml(match):
        display = "block" if match[1] == "div" else "inline"
        latex = html.unescape(match[2]).replace("{aligned}", "{align*}")
        return f'<{match[1]} class="arithmatex">{convert(latex, display=display)}</{match[1]}>'

    return EQUATION.sub(mathml, content)
