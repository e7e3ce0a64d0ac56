"""What to do after a run, as commands to paste. They go to standard error, never into results."""

import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import typer

from dcf.analysis.results import Study
from dcf.analysis.units import Units
from dcf.errors import CapReached, DcfError, RunInterrupted, RunStopped
from dcf.files.text import harmless
from dcf.notices import tell
from dcf.secrets import scrubbed_error
from dcf.stats.resampling import varies

_EXAMPLE_MODEL = "openai/gpt-5.4-nano"
_DESIGN_FLAGS = ("protocol", "blocks", "seed", "scope", "overrides", "allow_code")


def offer(purpose: str, *words: str | Path) -> None:
    command = shlex.join(["dcf", *map(str, words)])
    # `tell` would hide a key or spell out a control character, and so break the command.
    if harmless(scrubbed_error(command)) != command:
        command = "(not shown, since it holds a key or a control character)"
    tell(f"{purpose}: {command}")


def offer_report(*sources: str | Path) -> None:
    offer("Figures and transcripts", "report", *sources)


def exit_unfinished(context: typer.Context, errors: Collection[DcfError], status: int) -> NoReturn:
    """Offer the command that resumes the runs, and exit with `status`, or 130 after Ctrl-C."""
    stops = [error for error in errors if isinstance(error, RunStopped)]
    caps = sorted((stop.cap, stop.higher) for stop in stops if isinstance(stop, CapReached))
    if raised := dict(caps):
        flags = " and ".join(f"--{cap.replace('_', '-')}" for cap in raised)
        offer(f"To resume with a higher {flags}", *_words(context, context.params | raised))
    elif stops:
        is_by_hand = all(isinstance(stop, RunInterrupted) for stop in stops)
        opening = "The" if is_by_hand else "Once the cause is mended, the"
        offer(f"{opening} same command resumes", *_words(context, context.params))
    raise typer.Exit(130 if any(error.exit_status == 130 for error in errors) else status)


def offer_power(study: Study) -> None:
    """Offer `power` if the first verdict is open, and the run can serve as a pilot."""
    if not study.contrasts:
        return
    contrast = study.contrasts[0]
    is_open = contrast.verdict == "inconclusive" and contrast.intervals.calibrated
    if not is_open or contrast.units.is_cost:
        return
    if study.items is None and not varies(np.array(contrast.differences)):
        return
    if contrast.effective_margin:
        offer("To size a study that settles it", "power", study.source)
    elif contrast.units is Units.PERCENT:
        offer("To size a study that detects 5 pp", "power", study.source, "--effect", "0.05")


def offer_real_model(context: typer.Context) -> None:
    values = {name: context.params[name] for name in _DESIGN_FLAGS}
    values |= {"model": _EXAMPLE_MODEL, "dry_run": True}
    offer("To price it on a real model", *_words(context, values))


def _words(context: typer.Context, values: dict[str, Any]) -> list[str]:
    """The command line that gives the current command these values."""
    words = [str(context.info_name)]
    for parameter in context.command.params:
        given = values.get(str(parameter.name))
        if given is None or given == parameter.default:
            continue
        repeats = given if isinstance(given, list | tuple) else [given]
        for value in repeats:
            if parameter.param_type_name == "option":
                words.append(parameter.opts[0])
            if isinstance(value, float):
                words.append(str(value).removesuffix(".0"))
            elif value is not True:
                words.append(str(value))
    return words
