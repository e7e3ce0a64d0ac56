"""The manual's examples, run as written.

A block that opens with `# NAME.yaml` or `# NAME.py` is saved under that name. A `text` block quotes
the output of the block before it. `console` blocks need a provider or an install, so only those of
the tutorials are tried, as dry runs.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import COMMAND, ROOT, cli, flat

import dcf

TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(ROOT.glob("studies/**/*.md")),
    ROOT / "runs/recorded/README.md",
]


def blocks(page, languages="sh|yaml|python|text"):
    return re.findall(rf"(?ms)^```({languages})\n(.*?)^```", page.read_text(encoding="utf-8"))


def label(page):
    return str(page.relative_to(ROOT))


def links(page):
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    return [(page.parent / target if target else page, anchor) for target, anchor in found]


def assert_quoted(quotation, printed):
    """Each line is printed, in order. Spacing, wrapping and the text in between are free."""
    rest = flat(printed)
    for line in map(flat, quotation.splitlines()):
        found = re.search(rf"{re.escape(line)}(?!\d)", rest)
        assert found, f"{line!r} is not in:\n{printed}"
        rest = rest[found.end() :]


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=label)
def test_examples_run_and_print_what_is_quoted(page, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(COMMAND).parent), prepend=os.pathsep)
    printed = ""
    for language, text in blocks(page):
        if language == "text":
            assert_quoted(text, printed)
        elif named := re.match(r"# (\S+\.(?:yaml|py))\n", text):
            Path(named[1]).write_text(text, encoding="utf-8")
            if language == "yaml" and page not in TUTORIALS:
                assert dcf.analyze(dcf.run_study(named[1], allow_code=True, blocks=2)).contrasts
        else:
            runner = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
            done = subprocess.run([*runner, text], capture_output=True, encoding="utf-8")
            assert done.returncode == 0, f"{text}\n{done.stderr}"
            printed = done.stdout
    for _, text in blocks(page, "console") if page in TUTORIALS else ():
        for line in re.findall(r"(?m)^\$ dcf (.*)", text):
            cli(*shlex.split(line), "--dry-run")


def test_links_lead_somewhere():
    for page in PAGES:
        for linked, anchor in links(page):
            assert linked.exists(), (page, linked)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", linked.read_text(encoding="utf-8"))
                anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in anchors, (page, linked)


def test_the_readme_leads_to_every_page_of_the_manual():
    assert set(ROOT.glob("docs/**/*.md")) <= {linked for linked, _ in links(ROOT / "README.md")}
