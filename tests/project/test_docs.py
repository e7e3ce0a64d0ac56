"""The manual's examples, run as written. `console` blocks need a provider or an install."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import COMMAND, ROOT, command

import dcf

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("studies/**/*.md"))]


def examples(page):
    return re.findall(r"(?ms)^```(sh|yaml|python)\n(.*?)^```", page.read_text(encoding="utf-8"))


def label(page):
    return str(page.relative_to(ROOT))


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=label)
def test_examples_run(page):
    path = {"PATH": f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, text in examples(page):
        if named := re.match(r"# (\S+\.(?:yaml|py))\n", text):
            Path(named[1]).write_text(text, encoding="utf-8")
            if language == "yaml":
                assert dcf.analyze(dcf.run_study(named[1], allow_code=True, blocks=2)).contrasts
            continue
        runner = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
        done = subprocess.run(
            [*runner, text], env=os.environ | path, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{text}\n{done.stderr}"


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", linked.read_text(encoding="utf-8"))
                assert anchor in [
                    re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
                ]


@pytest.mark.slow
def test_the_readmes_output_is_real():
    (shown,) = re.findall(r"(?ms)^```text\n(.*?)^```", PAGES[0].read_text(encoding="utf-8"))
    printed = command("run-study", "explicit-falsification").stdout
    assert all(part.strip() in printed for part in shown.split("\n...\n"))
