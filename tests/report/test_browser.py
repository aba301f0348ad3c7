"""The page as Chromium lays it out."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from linear_systems import model_of, random_system

import regsysid as rs

CHROMIUM = shutil.which("chromium")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
HOSTILE = '</pre><img src="data:," id="planted">'
WIDTHS = (360, 1200)

# The report runs no script, so a page around it shows it in frames and measures them.
PROBE = """<body onload="document.body.textContent = JSON.stringify([...document.querySelectorAll(
  'iframe')].map(frame => measure(frame.contentWindow, frame.contentDocument)))">
<script>
function measure(view, page) {
  page.querySelectorAll('details').forEach(details => details.open = true);
  const all = selector => [...page.querySelectorAll(selector)];
  const boxes = selector => all(selector).map(element => element.getBoundingClientRect());
  const ticks = boxes('.panel .x span');
  const touch = (a, b) => a.top == b.top && a.left < b.right && b.left < a.right;
  return {
    overflow: page.documentElement.scrollWidth - view.innerWidth,
    narrowest: Math.min(...boxes('.panel > svg').map(box => box.width)),
    plots: boxes('.panel > svg').length,
    empty: all('svg[viewBox]').filter(svg => !svg.lastElementChild.getTotalLength()).length,
    collisions: ticks.slice(1).filter((tick, k) => touch(tick, ticks[k])).length,
    verdict: boxes('.verdict')[0].top,
    loaded: view.performance.getEntriesByType('resource').length,
    planted: all('#planted').length,
    heading: all('h1')[0].textContent,
  };
}
</script>"""


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_five_by_five_is_readable_on_a_telephone_and_a_desk(tmp_path):
    model, rng = model_of(random_system("state space", 5, 5, 0)), np.random.default_rng(0)
    u = rng.normal(size=(600, 5))
    y = model.simulate(u) + rng.normal(size=(600, 5))
    data = rs.Data(u=u, y=y, dt=0.5, inputs=[HOSTILE, "A_very_long_tag_name" * 3, "c", "d", "e"])
    page = rs.assess(data, lambda part: rs.arx(part, na=2, nb=5, nk=0, prior=None)).html()
    assert not re.search(r"https?:|<script|url\(", page)

    frames = (f'<iframe width="{width}" srcdoc="{html.escape(page)}"></iframe>' for width in WIDTHS)
    probe = tmp_path / "probe.html"
    probe.write_text('<meta charset="utf-8">' + PROBE + "".join(frames), encoding="utf-8")
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    dom = subprocess.run([*command, probe.as_uri()], capture_output=True, check=True, timeout=300)
    results = json.loads(html.unescape(re.search(r">(\[\{.*\}\])<", dom.stdout.decode())[1]))

    assert len(results) == len(WIDTHS)
    for found in results:
        assert found["overflow"] <= 0
        assert found["plots"] > 130
        assert found["narrowest"] > 85
        assert found["verdict"] < 400
        assert found["empty"] == found["collisions"] == found["loaded"] == found["planted"] == 0
        assert HOSTILE in found["heading"]
