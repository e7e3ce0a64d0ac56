import io
import json
import subprocess
import sys
import textwrap
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
import yaml
from loopback import DIRECT, MODELS

import dcf
from dcf.cli import run_command

ROOT = Path(__file__).parent.parent
COMMAND = str(Path(sys.executable).with_name("dcf"))
RIG = (ROOT / "protocols/environments/pressure-rig.yaml").read_text()
OPTIMAL = 48.941666666667


def command(*arguments, status=0):
    """Run the installed command."""
    done = subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=150
    )
    assert "Traceback" not in done.stderr
    assert done.returncode == status, done.stderr
    return done


def command_json(*arguments):
    return json.loads(command(*arguments, "--format", "json").stdout)


def cli(*arguments, status=0):
    """The command in this process, where a process of its own would prove nothing more."""
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    with redirect_stdout(streams[0]), redirect_stderr(streams[1]), pytest.raises(SystemExit) as end:
        run_command(list(map(str, arguments)))
    stdout, stderr = (stream.buffer.getvalue().decode() for stream in streams)
    assert "Traceback" not in stderr, stderr
    assert (end.value.code or 0) == status, stderr
    return subprocess.CompletedProcess(arguments, status, stdout, stderr)


def cli_json(*arguments, status=0):
    return json.loads(cli(*arguments, "--format", "json", status=status).stdout)


def flat(text):
    return " ".join(text.split())


def write(name, text):
    Path(name).write_text(textwrap.dedent(text), encoding="utf-8")
    return name


def protocol(conditions=None, **settings):
    """Write a protocol file, with one plain condition and one block unless told otherwise."""
    data = {"format": 1, "name": "trial", "blocks": 1, "conditions": conditions or {"only": {}}}
    return write("trial.yaml", yaml.safe_dump(data | settings, sort_keys=False))


def small_rig():
    """The reference environment cut to one configuration: three units a block."""
    return write("small.yaml", RIG[: RIG.index("  follow-up:")])


def study(*arguments, **options):
    return dcf.analyze(dcf.run_study(*arguments, **options))


def run_on(server, dialect=DIRECT, file=None, **options):
    """A run over HTTP, by default of three episodes played one at a time."""
    file = file or protocol(environment=small_rig())
    options = {"out": "run", "concurrency": 1, "api_base": server.url} | options
    return dcf.run_study(file, MODELS.get(dialect, dialect), **options)


def figures(folder):
    """Everything that a run's analysis says of its scores."""
    return dcf.analyze(folder).model_dump(include={"conditions", "contrasts", "rates", "blocks"})


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]
