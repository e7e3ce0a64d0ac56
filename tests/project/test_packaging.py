import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT


@pytest.mark.slow
def test_the_wheel_runs_a_bundled_study_away_from_the_checkout():
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = Path("dist").glob("decision_conditioned_falsification-*.whl")
    zipfile.ZipFile(wheel).extractall("site")
    code = "import dcf; print(dcf.__file__, dcf.analyze(dcf.run_study('benchmark')).trajectories)"
    environment = os.environ | {"PYTHONPATH": "site"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.split() == [str(Path("site/dcf/__init__.py").resolve()), "18"]
