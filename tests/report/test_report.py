"""The pages in a real browser, and text that came from untrusted files."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import eigentell
from eigentell.core.results.scan import ScanResult
from eigentell.report import summaries

HOSTILE = '<img src=x onerror="document.title=1">[red]\x1b]0;owned\x07'

# The page forbids scripts, so a page round it loads it in a frame and reports on what the browser made of it.
INSPECTOR = """<iframe src="report.html" width="{width}" height="900" onload="
  const page = this.contentDocument, root = page.documentElement;
  document.querySelector('pre').textContent = JSON.stringify({{
    text: page.body.innerText,
    pictures: [...page.images].map(image => image.naturalWidth > 0 && image.src.startsWith('data:') && !!image.alt),
    overflows: root.scrollWidth > root.clientWidth,
  }})"></iframe><pre></pre>"""


def in_browser(result, folder, width=1000):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    eigentell.save_report(result, folder)
    (folder / "inspect.html").write_text(INSPECTOR.format(width=width))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    options = [*(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    dom = subprocess.run(
        [browser, *options, (folder / "inspect.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    page = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom.stdout)[1]))
    assert page["pictures"] and all(page["pictures"]) and not page["overflows"]
    return page["text"]


@pytest.mark.parametrize("width", [400, 1000])
def test_the_scan_page(width, poisoned_scan, tmp_path):
    text = in_browser(poisoned_scan, tmp_path, width)
    for words in poisoned_scan.summary, "Triggered: class 3", "Eigenvector 1", "What to do next", "not covered":
        assert words in text


def test_the_repair_page(poisoned, poisoned_scan, defender, tmp_path):
    result = eigentell.repair(poisoned.network, *defender, scan=poisoned_scan, effort="quick")
    text = in_browser(result, tmp_path)
    assert (
        str(result.after.accuracy) in text and str(result.before.success[0]) in text and "Repair against damage" in text
    )


def test_the_spectrum_page(clean, defender, tmp_path):
    result = eigentell.spectrum(clean.network, defender.images[:50], top=3)
    assert f"{result.eigenvalues[2]:.5g}" in in_browser(result, tmp_path)


def test_names_stay_text(poisoned_scan, tmp_path, capsys):
    result = poisoned_scan.model_copy(update={"class_names": [HOSTILE] * 10})
    summaries.show(result)
    for shown in capsys.readouterr().out, in_browser(result, tmp_path):
        assert '<img src=x onerror="document.title=1">[red]\\x1b' in shown and "\x1b" not in shown


def test_a_saved_result_draws_the_same_page(poisoned_scan, tmp_path):
    page = eigentell.save_report(poisoned_scan, tmp_path).read_text()
    reopened = ScanResult.model_validate_json((tmp_path / "result.json").read_text())
    assert eigentell.save_report(reopened, tmp_path).read_text() == page
