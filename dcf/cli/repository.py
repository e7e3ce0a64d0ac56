"""`dcf init --repo`, which makes a study of a repository's own commits."""

import json
import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import yaml
from pydantic import ValidationError
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from dcf.cli.output import check_new, write_new
from dcf.episode.messages import Json
from dcf.errors import InputError
from dcf.files.document import starter_text
from dcf.notices import tell, warn
from dcf.process.command import code_files, located
from dcf.protocol.presets import presets
from dcf.report.wording import counted
from dcf.scorers.base import Check
from dcf.secrets import remember_environment, scrubbed
from dcf.stats.intervals import WorstCase
from dcf.stats.power import Design
from dcf.tasks.items.repository.candidates import Candidate, files_of, recent_commits
from dcf.tasks.items.repository.subject import Subject, subject_of
from dcf.tasks.items.repository.trials import Ignored, Outcome, prove_commits
from dcf.workspace import sandbox
from dcf.workspace.history import git_lines
from dcf.workspace.proving import Unproved
from dcf.workspace.sites import Sites
from dcf.workspace.variants import Variant

_NEEDS_A_SHELL = re.compile(r"[|&;<>$`*\n]|^\w+=")
_CHANGED_BY_CHANCE = 0.2


def write_repository_study(
    file: Path, name: str, repo: Path, test: str, tried: Path | None, agent: str | None, count: int
) -> None:
    checkout, folder = _top_of(repo), file.parent
    remember_environment()
    check, agent = _check_of(test), agent or _usual_agent()
    preset = presets().get(agent)
    settings = {"preset": agent} if preset else {"command": _check_of(agent, "--agent").command}
    commits = recent_commits(checkout, count)
    subject = Subject()
    if tried:
        subject = subject_of(tried, checkout, preset, files_of(checkout, commits))
    tasks_file = folder / "tasks.jsonl"
    if tasks_file.exists():
        tasks_file = folder / f"{file.stem}-tasks.jsonl"
    check_new([file, tasks_file, *(folder / each for each in subject.files)])
    located(check.command[:1], folder.absolute(), [os.listdir(checkout)])  # noqa: PTH208
    if preset:
        try:
            preset.check_installed(agent)
        except InputError as error:
            warn(str(error))
    is_sandboxed = sandbox.is_available()
    if not is_sandboxed:
        warn("There is no sandbox here, so an agent keeps the network, and can read your checkout.")
    setting = Sites(
        {},
        study=folder.absolute(),
        items_file=tasks_file,
        check=check.command,
        check_code=code_files(check.command, (), folder.absolute()),
        sandbox=is_sandboxed,
        proves=True,
        homes=(),
        network=not is_sandboxed,
        variants={"without": Variant(removed=subject.paths)},
    )
    rows = [
        _row(each, checkout, needs) for each, needs in _proved(commits, checkout, setting, check)
    ]
    workspace = Path(os.path.relpath(checkout, folder.resolve())).as_posix()
    text = _protocol(name, tasks_file.name, workspace, check, settings, subject, is_sandboxed)
    texts = {folder / path: own for path, own in subject.files.items() if isinstance(own, str)}
    lines = "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)
    write_new({file: text, tasks_file: lines, **texts})
    for path, source in subject.files.items():
        if isinstance(source, Path):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, folder / path)
    tasks = counted(len(rows), "task")
    tell(f"Wrote {file}, and {tasks} from {len(commits):,} commits in {tasks_file}.")
    if others := subject.conditions.get("with", {}).get("remove_files"):
        tell(f"No condition has {', '.join(others)}, which could stand in for what you try.")
    if flagged := sum("doubt" in row for row in rows):
        tell(
            f"{flagged:,} of them have a `doubt` about their message. Read those, and reword them."
        )
    tell(f"Next: dcf run-study {file} --allow-code --model MODEL --max-cost USD")
    tell(
        _what_they_detect(len(rows)) + " --commits N looks further back." * (len(commits) == count)
    )


def _top_of(repo: Path) -> Path:
    if not (repo / ".git").exists():
        raise InputError(f"{repo} is not the top folder of a git repository.")
    return repo.resolve()


def _check_of(text: str, flag: str = "--test") -> Check:
    try:
        return Check(
            command=("sh", "-c", text) if _NEEDS_A_SHELL.search(text) else shlex.split(text)
        )
    except ValidationError as error:
        raise InputError(
            f"{flag}: {error.errors()[0]['msg'].removeprefix('Value error, ')}"
        ) from None
    except ValueError as error:
        raise InputError(f"{flag} is no command: {error}.") from None


def _usual_agent() -> str:
    installed = (name for name, preset in presets().items() if shutil.which(preset.programs[0]))
    return next(installed, "claude-code")


def _proved(
    commits: Sequence[Candidate], checkout: Path, setting: Sites, check: Check
) -> list[tuple[Candidate, Ignored]]:
    """The commits that are tasks. Each of the others gets a line that says why not."""
    is_shallow = git_lines(checkout, "rev-parse", "--is-shallow-repository") == ["true"]
    reasons = {each: each.why_unfit(checkout, is_shallow) for each in commits}
    candidates = [each for each in commits if not reasons[each]]
    for each in commits:
        if reasons[each]:
            tell(f"Dropped {each.title}: {reasons[each]}.")
    outcomes: dict[Candidate, Outcome] = {}
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        proving = bar.add_task("Proving commits", total=len(candidates))

        def note(candidate: Candidate, outcome: Outcome) -> None:
            outcomes[candidate] = outcome
            bar.advance(proving)
            done = f"[{len(outcomes):,}/{len(candidates):,}]"
            if isinstance(outcome, Unproved):
                reasons[candidate] = str(outcome).partition(".")[0]
                tell(f"{done} Dropped {candidate.title}: {reasons[candidate]}.")
            else:
                needs = f", with {', '.join(outcome)}" if outcome else ""
                tell(f"{done} Kept {candidate.title}{needs}.")

        if candidates:
            prove_commits(candidates, checkout, setting, check, note)
    if proved := [(c, needs) for c in candidates if isinstance(needs := outcomes[c], tuple)]:
        return proved
    tally = "; ".join(
        f"{why} ({count:,})" for why, count in Counter(reasons.values()).most_common()
    )
    lines = [f"None of the last {len(commits):,} commits can be a task: {tally}."]
    if candidates:
        lines.append(f"For {candidates[0].id}, {outcomes[candidates[0]]}")
        lines.append("The tests run on a copy, with no network and an empty HOME. Check --test.")
    lines.append(
        "Run `git fetch --unshallow`." if is_shallow else "--commits N looks further back."
    )
    raise InputError("\n".join(lines))


def _row(candidate: Candidate, checkout: Path, ignored: Ignored) -> Json:
    names = candidate.new_names(checkout)
    row = {"id": candidate.id, "message": scrubbed(candidate.message), "names": names}
    if names:
        row["doubt"] = "Its tests use new names that its message lacks, so the prompt gives them."
    elif candidate.is_terse:
        row["doubt"] = "Its message is very short."
    return row | {"commit": candidate.commit, "ignored": list(ignored)}


def _protocol(
    name: str,
    items: str,
    workspace: str,
    check: Check,
    agent: Json,
    subject: Subject,
    is_sandboxed: bool,
) -> str:
    def flow(value: object) -> str:
        plain = json.loads(json.dumps([value]))
        text = yaml.safe_dump(plain, default_flow_style=True, width=1000, sort_keys=False)
        return text.strip()[1:-1]

    conditions = [f"  {key}: {flow(value)}" for key, value in subject.conditions.items()]
    contrasts = [f"contrasts: {flow(subject.contrasts)}"] if subject.contrasts else []
    values = {
        "my-repository": name,
        "items: tasks.jsonl": f"items: {items}",
        "WORKSPACE": flow(workspace),
        "CHECK": flow(check.command),
        "AGENT": flow(agent),
        "CONDITIONS": "\n".join(["conditions:", *conditions, *contrasts]),
    }
    text = starter_text("repository.yaml")
    if not is_sandboxed:
        text = re.sub(r"  network: .*\n", "", text)
    return re.sub("|".join(values), lambda found: values[found[0]], text)


def _what_they_detect(tasks: int) -> str:
    design = Design(
        sd=_CHANGED_BY_CHANCE**0.5, worst=WorstCase((-1, 1)), margin=None, best=1, step=1
    )
    if tasks < 2 or not (effect := design.smallest_effect(tasks, 0.8)):
        return "These are too few tasks to detect an effect."
    return (
        f"So many tasks can detect a gain of about {100 * effect:.0f} percentage points, four "
        f"times in five, if {_CHANGED_BY_CHANCE:.0%} of their results differ by chance."
    )
