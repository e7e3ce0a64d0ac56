"""Options that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


class PlainFormat(StrEnum):
    table = "table"
    json = "json"


class Requirement(StrEnum):
    better = "better"
    not_worse = "not-worse"
    equivalent = "equivalent"


def option(text: str, panel: str | None = None, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **settings)


FIGURE_SUFFIXES = (".svg", ".png", ".pdf")
_DESIGN = "Overrides, each recorded as a deviation"
_ROUTE = "Reaching the model"
_LIMITS = "Limits"

RunFolder = Annotated[Path, typer.Argument(help="A run's folder.")]
Sources = Annotated[
    list[Path], typer.Argument(metavar="RUN_OR_FILE...", help="Run folders or files of results.")
]
Formatted = Annotated[Format, typer.Option("--format", help="The form of the output.")]
PlainFormatted = Annotated[PlainFormat, typer.Option("--format", help="The form of the output.")]

Blocks = Annotated[int | None, option("Blocks to run. Raising it extends a run.", _DESIGN)]
Seed = Annotated[int | None, option("The seed of the schedule and of every call.", _DESIGN)]
Settings = Annotated[
    list[str] | None,
    option("Any setting, as in sampling.temperature=0.7.", _DESIGN, "--set", metavar="KEY=VALUE"),
]
SmallModel = Annotated[
    bool,
    option("A tight schema and short replies, for small local models.", _DESIGN, "--small-model"),
]
AllowDeviations = Annotated[
    bool,
    option(
        "Go on despite a setting that the route bends, or a mended template or code.",
        _DESIGN,
        "--allow-deviations",
    ),
]
ApiBase = Annotated[
    list[str] | None, option("The server's URL, or MODEL=URL.", _ROUTE, metavar="URL")
]
ApiKeyEnv = Annotated[
    list[str] | None,
    option("The variable that holds the key, or MODEL=NAME.", _ROUTE, metavar="NAME"),
]
Price = Annotated[
    list[str] | None,
    option(
        "US dollars a million tokens: [MODEL=]IN,OUT[,CACHED[,CACHE_WRITE]].",
        _ROUTE,
        metavar="IN,OUT",
    ),
]
AllowCode = Annotated[
    bool, option("Run the Python files that the protocol or model names.", _ROUTE, "--allow-code")
]
Concurrency = Annotated[
    int | None, option("Calls at once: 8 by default, and 1 for Ollama.", _LIMITS, min=1, max=1024)
]
MaxCalls = Annotated[int | None, option("A cap on the whole run's requests.", _LIMITS, min=0)]
MaxCost = Annotated[float | None, option("A cap on the whole run's cost.", _LIMITS, metavar="USD")]
RequestsPerMinute = Annotated[
    float | None,
    option("Space requests evenly at this rate.", _LIMITS, "--requests-per-minute", "--rpm"),
]
Timeout = Annotated[float, option("Seconds allowed for a call: 600 by default.", _LIMITS, min=0.01)]
Patience = Annotated[float, option("Seconds to keep retrying a fault: 300 by default.", _LIMITS)]
DryRun = Annotated[
    bool, option("Show the prompts and the likely cost; make no call.", None, "--dry-run")
]
Reused = Annotated[
    list[Path] | None,
    option("Take replies from this run or sweep, and pay only for what is new.", metavar="RUN"),
]
Notes = Annotated[
    list[str] | None, option("A remark to store, such as a model's revision.", None, "--note")
]

Contrasts = Annotated[
    list[str] | None, option("An exploratory contrast, such as 'b - a' or 'b - a (usd)'.")
]
Reprice = Annotated[
    list[str] | None,
    option("Reprice stored tokens, at prices written as for a run: [MODEL=]IN,OUT[,CACHED]."),
]
Require = Annotated[
    Requirement | None,
    option("Exit 1 unless each --contrast shows this; by default the primary one, or else all."),
]
