"""`dcf init`, which writes a first protocol or environment."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.cli.design import FileKind, schema_of
from dcf.errors import InputError
from dcf.notices import tell


def init(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]",
            help="study.yaml or environment.yaml by default. With --task, your items too.",
        ),
    ] = None,
    task: Annotated[
        bool,
        o.option("Study items: your file of them, or else an example.", "--task"),
    ] = False,
    workspace: Annotated[
        bool, o.option("Study an agent that works on files.", "--workspace")
    ] = False,
    environment: Annotated[
        bool, o.option("Write an environment, not a protocol.", "--environment")
    ] = False,
    ablate: Annotated[
        Path | None,
        o.option(
            "Test each tool of the agent in this run, in ablation.yaml by default.", metavar="RUN"
        ),
    ] = None,
    condition: Annotated[
        str | None, o.option("With --ablate, the condition to start from.", metavar="NAME")
    ] = None,
    repo: Annotated[
        Path | None, o.option("Make tasks of this repository's commits.", metavar="FOLDER")
    ] = None,
    test: Annotated[
        str | None, o.option("With --repo, what runs its tests.", metavar="COMMAND")
    ] = None,
    tried: Annotated[
        Path | None,
        o.option("With --repo, a skill or an instruction file.", "--try", metavar="PATH"),
    ] = None,
    agent: Annotated[
        str | None,
        o.option("With --repo: claude-code, codex, opencode, mini-swe-agent, or a command."),
    ] = None,
    commits: Annotated[
        int, o.option("With --repo, how many recent commits to look at.", min=1, max=20_000)
    ] = 100,
    allow_code: Annotated[bool, o.option("With --repo, run its tests.", "--allow-code")] = False,
) -> None:
    """Write a short, commented protocol or environment that runs as it stands."""
    if sum([task, workspace, environment, bool(ablate), bool(repo)]) > 1:
        raise InputError("Give one of --task, --workspace, --environment, --repo and --ablate.")
    if not repo and (test or tried or agent):
        raise InputError("--test, --try and --agent are for a repository. Name it with --repo.")
    if condition and not ablate:
        raise InputError("--condition chooses from a run. Give that run with --ablate.")
    items = [path for path in files or () if task and path.suffix not in (".yaml", ".yml", "")]
    named = [path for path in files or () if path not in items]
    if len(named) > 1 or len(items) > 1:
        raise InputError("Name one file to write. With --task, you may also name one of items.")
    given = named[0] if named else None
    is_environment = environment or given == Path("environment")
    kind = FileKind.environment if is_environment else FileKind.protocol
    if given is not None and given != Path(kind):
        file = given if given.suffix else given.with_name(f"{given.name}.yaml")
    elif ablate:
        file = Path("ablation.yaml")
    else:
        file = Path("environment.yaml" if is_environment else "study.yaml")
    name = re.sub(r"[^\w.+-]+", "-", file.stem).strip(".+-")[:80] or kind.value
    if ablate:
        from dcf.cli.ablate import write_ablation

        write_ablation(ablate, condition, file, name)
        return
    if repo:
        from dcf.cli.repository import write_repository_study

        if not test:
            raise InputError('Say what runs the repository\'s tests, as in --test "pytest -q".')
        if not allow_code:
            raise InputError(f"This would run `{test}` on past commits. Pass --allow-code.")
        write_repository_study(file, name, repo, test, tried, agent, commits)
        return

    from dcf.cli.output import write_new
    from dcf.files.document import starter_text
    from dcf.tasks.items.starter import Starter, items_starter, workspace_starter

    command = f"dcf solve {file}" if is_environment else f"dcf run-study {file}"
    schema = file.with_name(f"{kind}.schema.json")
    if task:
        starter = items_starter(file.parent, items[0] if items else None)
    elif workspace:
        starter = workspace_starter(file.parent)
        command += " --allow-code"
    elif schema.exists():
        starter = Starter(starter_text(f"{kind}.yaml"))
    else:
        beside = {schema: json.dumps(schema_of(kind), indent=1) + "\n"}
        starter = Starter(starter_text(f"{kind}.yaml"), beside, f"{schema.name} is for editors.")
    write_new({file: re.sub(r"(?m)^name: \S+", f"name: {name}", starter.text), **starter.beside})
    tell(f"Wrote {file}. {starter.remark}\nNext: {command}")
