import os
import subprocess
import sys
import tomllib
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
    tour = Path(__file__).with_name("tour_of_dependencies.py")
    subprocess.run([python, "-m", "pytest", "-q", "-p", "no:cacheprovider", tour], check=True)
