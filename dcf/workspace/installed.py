"""Where the package under test is installed, which would otherwise stand in for the workspace."""

import json
import os
import re
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_NO_PACKAGES = ("test", "tests", "setup", "conftest", "docs", "examples", "scripts", "tools")


def _site_folders(checkout: Path) -> list[Path]:
    prefixes = {Path(sys.prefix), Path(site.getuserbase()), checkout / ".venv", checkout / "venv"}
    prefixes |= {Path(each).parent for each in os.get_exec_path()}
    return sorted({each for top in prefixes for each in top.glob("lib/python*/*-packages")})


@cache
def import_roots(checkout: Path) -> list[str]:
    """The folders of a repository from which its Python packages are imported."""
    roots = ["src"] if any(checkout.glob("src/**/*.py")) else []
    if any(_modules_in(checkout)):
        roots.append(".")
    # An editable install names the root in a .pth file, or each package in a finder.
    named = re.compile(rf"{re.escape(str(checkout))}/([^'\"\n]+)")
    for folder in _site_folders(checkout):
        for file in (*folder.glob("*.pth"), *folder.glob("*editable*.py")):
            with suppress(OSError):
                for path in map(Path, named.findall(file.read_text(errors="replace"))):
                    is_package = (checkout / path / "__init__.py").exists() or path.suffix
                    roots.append(str(path.parent if is_package else path))
    return list(dict.fromkeys(roots))


def _modules_in(root: Path) -> Iterator[str]:
    paths = (*root.glob("*.py"), *(each.parent for each in root.glob("*/__init__.py")))
    return (path.name for path in paths if path.stem not in _NO_PACKAGES)


def installed_copies(checkout: Path) -> list[Path]:
    """Copies of the repository's own packages, which may be from after a task's fix."""
    names = [name for root in import_roots(checkout) for name in _modules_in(checkout / root)]
    copies = [folder / name for folder in _site_folders(checkout) for name in names]
    with suppress(OSError, ValueError, KeyError, TypeError):
        name = json.loads((checkout / "package.json").read_bytes())["name"]
        copies.append(checkout / "node_modules" / name)
    return [path.resolve() for path in copies if path.exists() and not path.is_symlink()]
