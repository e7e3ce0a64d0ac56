"""Write the figures in studies/ from the recorded runs and from dry runs. --check only compares."""

import sys
from collections.abc import Iterator
from pathlib import Path

import dcf
from dcf.analysis.results import Study
from dcf.files.text import signed
from dcf.models.connection import Connection
from dcf.protocol.loader import load_protocol
from dcf.report.formats import markdown
from dcf.report.page_parts import Table
from dcf.report.pages.contrasts import verdict_cell
from dcf.report.pages.leaderboard import leaderboard_page
from dcf.report.wording import dollars, fraction, span, words
from dcf.run.event_loop import drive
from dcf.run.planning.plan import make_plan
from dcf.run.planning.rehearsal import forecasts

ROOT = Path(__file__).resolve().parent.parent
PAGES = ("benchmark", "explicit-falsification", "optional-predict", "integrated-consequences")
HOSTED = (
    "openai/gpt-5.4-nano",
    "gemini/gemini-3.5-flash",
    "anthropic/claude-haiku-4-5",
    "gemini/gemini-3.7-flash",
)
CAVEAT = (
    "So small a model shows the harness at work, and tells nothing of larger ones. "
    "The [recorded runs](../../runs/recorded/README.md) use `--small-model`, which is a deviation."
)


def finished_runs(protocol: str) -> list[Study]:
    studies = map(dcf.analyze, sorted(ROOT.glob(f"runs/recorded/{protocol}*/")))
    return [study for study in studies if study.blocks == study.planned_blocks]


def results(protocol: str) -> str:
    studies = finished_runs(protocol)
    if not studies:
        return "The repository holds no finished run of this design.\n"
    if protocol == "benchmark":
        return f"{markdown(leaderboard_page(studies, {})[:1])}\n{CAVEAT}\n"
    (study,) = studies
    title = f"{study.model}, {study.blocks} blocks, {study.trajectories} trajectories"
    header = ["", "ours", "percentile 95%", "calibrated 95%", "verdict", "reported (not ours)"]
    return f"{markdown([Table(title, header, list(rows(study)))])}\n{CAVEAT}\n"


def rows(study: Study) -> Iterator[list[str]]:
    for contrast in study.contrasts:
        intervals, reported = contrast.intervals, contrast.reported
        yield [
            contrast.name,
            signed(contrast.estimate),
            span(intervals.percentile),
            span(intervals.calibrated),
            verdict_cell(contrast),
            f"{reported.estimate:+g}" if reported else "",
        ]
    for name in (*study.reported_rates, "invalid_replies", "forfeits"):
        rate = study.reported_rates.get(name)
        theirs = f"{rate.count} of {rate.of}" if rate else ""
        yield [words(name), fraction(study.rates[name]), "", "", "", theirs]


def hosted_costs(protocol: str) -> str:
    loaded = load_protocol(protocol)
    lines = ["| Command | If episodes act at once | With one test | At the very most |"]
    lines.append("| --- | --: | --: | --: |")
    for model in HOSTED:
        plan = drive(lambda _, model=model: make_plan(loaded, model, Connection(dry_run=True)))
        costs = " | ".join(dollars(each.usd) for each in forecasts(plan.manifest).values())
        lines.append(f"| `dcf run-study {protocol} --model {model}` | {costs} |")
    return "\n".join(lines) + "\n"


def main() -> None:
    for protocol in PAGES:
        page = ROOT / "studies" / protocol / "README.md"
        text = before = page.read_text(encoding="utf-8")
        for name, made in (("ours", results(protocol)), ("hosted", hosted_costs(protocol))):
            head, rest = text.split(f"<!-- {name} -->\n")
            text = f"{head}<!-- {name} -->\n{made}{rest[rest.index('<!-- end -->') :]}"
        if "--check" not in sys.argv:
            page.write_text(text, encoding="utf-8")
        elif text != before:
            sys.exit(f"{page} is out of date. Run analysis/study_pages.py.")


if __name__ == "__main__":
    main()
