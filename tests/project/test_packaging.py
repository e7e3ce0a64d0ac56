import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT

ON_THE_OLDEST = [
    "project/tour_of_dependencies.py",
    "protocol/test_files.py::test_no_release_changes_a_bundled_protocols_hash",
    "cli/test_output.py::test_no_figure_is_cut_or_hidden_in_a_narrow_terminal",
]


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


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the oldest releases lack newer wheels")
def test_dcf_works_with_the_oldest_dependencies_that_it_allows():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed, to_build = project["project"]["dependencies"], project["build-system"]["requires"]
    assert [each for each in needed + to_build if ">=" not in each] == []
    Path("oldest.txt").write_text("\n".join(needed + to_build).replace(">=", "=="))
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, "oldest"], check=True)
    pins = ["--constraints", "oldest.txt", "--build-constraints", "oldest.txt"]
    install = [*uv, "pip", "install", "--python", "oldest", *pins, "pytest", "-e", ROOT]
    subprocess.run(install, check=True)
    python = Path("oldest", "Scripts" if os.name == "nt" else "bin", "python").absolute()
    tests = [f"{ROOT}/tests/{name}" for name in ON_THE_OLDEST]
    subprocess.run([python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests], check=True)
