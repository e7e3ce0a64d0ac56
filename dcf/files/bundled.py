"""Finding a protocol or environment by path or by bundled name."""

from pathlib import Path
from typing import Literal

from dcf.errors import InputError, suggestion

Kind = Literal["protocol", "environment"]

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the files inside the package; a checkout keeps them at its top.
ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent / "protocols"


def bundled(kind: Kind) -> dict[str, Path]:
    folder = ROOT if kind == "protocol" else ROOT / "environments"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def locate(reference: str, kind: Kind, folder: Path = Path()) -> Path:
    """The file that a reference names. A bundled name always wins, so write `./name` otherwise."""
    shipped = bundled(kind)
    if reference in shipped:
        return shipped[reference]
    path = folder / Path(reference.replace("\\", "/")).expanduser()
    try:
        if path.exists():
            return path
    except OSError as error:
        raise InputError(f"{reference[:80]}: cannot be read ({error.strerror}).") from None
    raise InputError(
        f"'{path}' is neither a file nor a bundled {kind}. Check the path, or name a bundled "
        f"one. {suggestion(reference, shipped)}"
    )


def starter_text(name: str) -> str:
    return (ROOT / "starters" / name).read_text(encoding="utf-8")
