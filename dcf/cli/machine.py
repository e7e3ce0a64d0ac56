"""The commands of the built-in task: `benchmark`, `solve` and `generate`."""

from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.errors import DcfError, InputError, RunInterrupted
from dcf.notices import tell
from dcf.options import RunOptions


@o.taking(RunOptions)
def benchmark(
    options: RunOptions,
    context: typer.Context,
    model: o.Models = None,
    out: Annotated[Path, o.option("Holds one run folder a model.")] = Path("runs"),
    hard: Annotated[
        bool, o.option("Play hard-benchmark: 120 episodes on five fresh machines.", "--hard")
    ] = False,
    dry_run: o.DryRun = False,
    output_format: o.Formatted = o.Format.table,
) -> None:
    """Rank models by their points on 18 episodes. Caps apply to each model's run."""
    from dcf.analysis.task_analysis import analyze_run
    from dcf.api import Launcher
    from dcf.cli.launch import distinct_models, plan_run, play_all, rehearse
    from dcf.cli.next_steps import exit_unfinished, offer_report
    from dcf.cli.output import emit_dry_runs, emit_studies, messages
    from dcf.report.pages.leaderboard import leaderboard_page
    from dcf.run.sweep import folders_of
    from dcf.store.folder import read_run
    from dcf.tasks.machine.environment import HARD_BENCHMARK

    models = distinct_models(model)
    launcher = Launcher(options, dry_run, models)
    loaded = launcher.load(HARD_BENCHMARK if hard else "benchmark")
    if len(loaded.protocol.conditions) > 1:
        raise InputError("The benchmark has one condition. Compare several with `dcf run-study`.")
    planned, studies = [], []
    failures: dict[str, DcfError] = {}
    for name in models:
        try:
            planned.append(plan_run(launcher, loaded, name))
        except RunInterrupted:
            raise
        except DcfError as error:
            # Unlike a sweep, the benchmark goes on without a model that it cannot reach.
            tell(f"{name} did not finish. {error}")
            failures[name] = error
    plans = folders_of(planned, out)
    if not dry_run:
        stopped = play_all(launcher, plans)
        failures |= {plans[folder].manifest.model: error for folder, error in stopped.items()}
        studies = [analyze_run(read_run(folder)) for folder in plans if folder not in stopped]
    elif plans:
        runs = [rehearse(plan, folder) for folder, plan in plans.items()]
        emit_dry_runs(runs, output_format, launcher.caps)
    if studies:
        why = messages(failures)
        emit_studies(studies, output_format, lambda: leaderboard_page(studies, why), failures=why)
        offer_report(*(study.source for study in studies))
    if failures:
        # Status 2 promises that nothing was spent.
        status = 1 if studies else min(error.exit_status for error in failures.values())
        exit_unfinished(context, failures.values(), status)


def solve(
    environment: Annotated[str, typer.Argument(help="A path or bundled name.")] = "pressure-rig",
    output_format: o.PlainFormatted = o.PlainFormat.table,
) -> None:
    """Print each configuration's exact values and optimal play."""
    from dcf.cli.output import emit_json, emit_page
    from dcf.tasks.machine.environment import load_environment
    from dcf.tasks.machine.report.tables import solution_json, solution_page
    from dcf.tasks.machine.solver import solve as solved

    loaded = load_environment(environment)
    solution = solution_json(loaded, solved(loaded))
    if output_format is o.PlainFormat.json:
        emit_json(solution)
    else:
        emit_page(solution_page(solution))


def generate(
    seed: Annotated[
        int, o.option("The same seed gives the same environment.", min=0, max=10**18)
    ] = 1,
    out: Annotated[Path | None, o.option("The file to write; standard output by default.")] = None,
    depth: Annotated[
        int | None, o.option("Operations in the optimal experiment, 3 to 9: for strong models.")
    ] = None,
    lead: Annotated[
        int | None,
        o.option("With --depth: draw payoffs until that experiment leads by so many points."),
    ] = None,
    search_lead: Annotated[
        int | None,
        o.option("Draw 24 mechanisms until optimal play leads short and random tests by so much."),
    ] = None,
    mechanisms: Annotated[
        int | None, o.option("Hidden mechanisms, 3 to 10: 4 by default, or 10 with --depth.")
    ] = None,
    operations: Annotated[
        int | None, o.option("Operations, 2 to 8: 3 by default, or 4 with --depth.")
    ] = None,
    length: Annotated[
        int | None,
        o.option("Operations in an experiment, 2 to 16: 6 by default, or 9 with --depth."),
    ] = None,
    experiments: Annotated[
        int | None,
        o.option("Experiments in an episode, 1 to 8: 3 by default, and always 1 with --depth."),
    ] = None,
) -> None:
    """Make a fresh environment from a seed, certified by the solver."""
    from dcf.cli.output import emit_text, write_new
    from dcf.files.document import Document
    from dcf.files.spec import validated
    from dcf.tasks.machine.checks import generator_problems
    from dcf.tasks.machine.environment import environment_text
    from dcf.tasks.machine.settings import Generator

    sizes = {
        "mechanisms": mechanisms,
        "operations": operations,
        "length": length,
        "experiments": experiments,
        "depth": depth,
        "lead": lead,
        "search_lead": search_lead,
    }
    generator = validated(Generator, Document(sizes, "dcf generate"), generator_problems).sized()
    used = generator.model_dump(include=set(sizes), exclude_none=True)
    flags = " ".join(f"--{name.replace('_', '-')} {size}" for name, size in used.items())
    text = f"# dcf generate --seed {seed} {flags}\n{environment_text(generator.generated(seed))}"
    if out is None:
        emit_text(text)
    else:
        write_new({out: text})
        tell(f"Wrote {out}. Next: dcf solve {out}")
