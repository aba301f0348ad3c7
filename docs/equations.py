"""A MkDocs hook that turns LaTeX into MathML, so that the site needs no script and no network."""

import html
import re

from latex2mathml.converter import convert

EQUATION = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(content, **_):
    """Replace each equation that the arithmatex extension has marked."""

    def mathml(match):
        display = "block" if match[1] == "div" else "inline"
        latex = html.unescape(match[2]).replace("{aligned}", "{align*}")
        return f'<{match[1]} class="arithmatex">{convert(latex, display=display)}</{match[1]}>'

    return EQUATION.sub(mathml, content)
