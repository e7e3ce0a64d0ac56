"""The command line. Commands import what they need when called, which keeps `--help` quick."""

import gc
import io
import os
import signal
import sys
import traceback
from importlib import import_module
from typing import Annotated

import typer

from dcf.cli.command import Command, Group
from dcf.errors import DcfError, Hangup
from dcf.version import __version__

app = typer.Typer(
    cls=Group,
    help="Measure whether self-critique, tools and review steps improve an agent's decisions.",
    epilog="To start, run `dcf init --task`. `dcf COMMAND --help` lists a command's flags.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for panel, names in {
    "Design a study": "init validate power schema",
    "Run it": "run_study sweep benchmark",
    "Read the results": "analyze report show compare export",
    "Check or repeat a run": "verify repair unpack",
    "Work on the built-in task": "solve generate",
}.items():
    for name in names.split():
        command = getattr(import_module(f"dcf.cli.{name}"), name)
        app.command(cls=Command, rich_help_panel=panel)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"dcf {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _hang_up(*_: object) -> None:
    # The terminal and the shell each send one.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    raise Hangup


def main() -> None:
    # Under nohup it stays ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, _hang_up)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Most of what a command builds lives until it ends, so frequent collections only cost time.
    gc.set_threshold(20_000, 20, 20)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        run_command(sys.argv[1:])
    finally:
        gc.freeze()


def run_command(arguments: list[str]) -> None:
    """Always ends in SystemExit."""
    try:
        app(arguments, prog_name="dcf")
    except Exception as error:
        from dcf.notices import tell

        expected = isinstance(error, DcfError | OSError)
        tell(str(error) if expected else traceback.format_exc())
        sys.exit(error.exit_status if isinstance(error, DcfError) else 1)
