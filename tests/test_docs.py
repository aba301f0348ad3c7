"""The manual's examples run, and its links and its reference are whole."""

import re
import textwrap
from pathlib import Path

import pytest
from matplotlib import pyplot

import regsysid as rs

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    path.relative_to(ROOT).as_posix() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
)


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def examples(page):
    """Each Python block, after the blank lines that keep its line numbers in a traceback."""
    source = text(page)
    for block in re.finditer(r"^( *)```python\n(.*?)^\1```", source, re.DOTALL | re.MULTILINE):
        yield "\n" * source.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))])
def test_the_examples_run_in_order(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: pyplot.close("all"))
    names = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, ROOT / page, "exec"), names)


@pytest.mark.parametrize("page", [page for page in PAGES if "/" not in page])
def test_links_outside_the_site_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text(page))
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_the_reference_lists_every_public_name():
    assert set(re.findall(r"::: regsysid\.(\w+)", text("docs/api.md"))) == set(rs.__all__)
