"""The recorded runs hold every release to the promise that stored runs open."""

import subprocess
import sys

import pytest
from helpers import ROOT

from dcf.protocol.loader import load_protocol
from dcf.protocol.overrides import SMALL_MODEL
from dcf.run.stored.verify import verify_run
from dcf.store.folder import read_run

RUNS = sorted(ROOT.glob("runs/recorded/*/"))


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: folder.name)
@pytest.mark.slow
def test_a_recorded_run_verifies_and_is_of_the_bundled_protocol(folder):
    assert verify_run(folder).calls
    manifest = read_run(folder).manifest
    assert manifest.protocol == load_protocol(manifest.protocol.name, SMALL_MODEL).protocol
    assert "revision" in manifest.notes[0]


def test_the_recorded_runs_stay_small():
    assert 0 < sum(file.stat().st_size for run in RUNS for file in run.iterdir()) < 15e6


@pytest.mark.slow
def test_the_figures_in_the_study_pages_are_what_dcf_gives():
    script = [sys.executable, ROOT / "analysis/study_pages.py", "--check"]
    done = subprocess.run(script, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
