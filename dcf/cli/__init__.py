"""The command line. Commands import what they need when called, which keeps `--help` quick."""

import gc
import io
import os
import signal
import sys
import traceback
from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from dcf.cli import design, init, machine, results, run, show, verify
from dcf.errors import DcfError, Hangup
from dcf.notices import tell, warn
from dcf.version import __version__

_COMMANDS = (
    init.init, design.validate, design.power, design.schema,
    run.run_study, run.sweep, machine.benchmark,
    results.analyze, results.report, show.show, results.compare, results.export,
    verify.verify, verify.repair, verify.unpack,
    machine.solve, machine.generate,
)  # fmt: skip


class _Command(TyperCommand):
    """A command that warns of a flag given twice, of which Typer silently takes the last."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        _, _, given = self.make_parser(context).parse_args(list(arguments))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", True)):
                cure = " To run each, use `dcf sweep`." if option.name == "model" else ""
                warn(f"{option.opts[0]} is given {count} times, and the last counts.{cure}")
        return super().parse_args(context, arguments)


app = typer.Typer(
    help="Measure whether self-critique, tools and review steps improve an agent's decisions.",
    epilog="To start, run `dcf init --task`. `dcf COMMAND --help` lists a command's flags.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in _COMMANDS:
    # Left to itself, Typer cuts each summary off at the end of its line.
    app.command(cls=_Command, short_help=str(command.__doc__).partition("\n")[0])(command)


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
    # The terminal and the shell each send a SIGHUP, and one is enough.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    raise Hangup


def main() -> None:
    # Under nohup, SIGHUP must stay ignored.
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
    """Run one command, and end in SystemExit with its status."""
    try:
        app(arguments, prog_name="dcf")
    except Exception as error:
        expected = isinstance(error, DcfError | OSError)
        tell(str(error) if expected else traceback.format_exc())
        sys.exit(error.exit_status if isinstance(error, DcfError) else 1)
