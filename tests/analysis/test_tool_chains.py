"""Probes, each tool's chain, and the study that `dcf init --ablate` writes."""

import json
import re
import shlex
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import yaml
from agent_studies import LIGHT_AGENT, agents, echo, number_in
from helpers import ROOT, cli, flat, protocol, run_on, small_rig, write
from loopback import DIRECT, MODELS, Say, decision
from tool_studies import AGENT, COMMAND, SEARCH, TASK, model, studied, twins

import dcf
from dcf.analysis.results import Estimate
from dcf.analysis.traffic.chains import Evidence, diagnosis
from dcf.analysis.units import Units
from dcf.run.stored.verify import verify_run
from dcf.stats.resampling import cluster_values
from dcf.store.folder import read_run


@pytest.mark.slow
def test_the_chain_its_probes_and_their_cost_are_counted_exactly(server):
    study = studied(server, model(1, 0, lambda item: item < 8), twins(10))
    (chain, unused), (contrast,) = study.tool_chains, study.contrasts
    links = (chain.offered, chain.invoked, chain.delivered, chain.next_action, chain.score)
    assert [(each.count, each.of) for each in links] == [(10, 10), (8, 10), (8, 8), (8, 8), (8, 8)]
    assert [each.estimate for each in links] == [1, 0.8, 1, 1, 1]
    assert chain.invoked.lost == ("1/9", "1/10") and chain.overall.estimate == 0.8
    assert chain.failed_link is None and chain.statement.startswith("The chain holds")
    assert (unused.tool, unused.failed_link, unused.score) == ("clock", "invoked", None)
    parting = contrast.parting
    assert (parting.parted, parting.effect.estimate, contrast.estimate) == (8, 1, 0.8)
    assert (parting.next_action.across, parting.next_action.within) == (1, 0)
    assert (study.probing.calls, study.spent.calls, len(server.seen)) == (16, 42, 42)
    assert [each.usage.calls for each in study.conditions.values()] == [18, 18]
    assert verify_run(Path("run")).episodes == 20
    text = flat(cli("analyze", "run", "--details").stdout)
    assert chain.statement in text and "The probes, in no condition's spend: 16 calls" in text


@pytest.mark.slow
def test_a_links_episodes_are_listed(server):
    def listed(*flags):
        text = cli("show", "run", *flags).stdout
        return sorted(re.findall(r"^1/(\d) +(\S+)", text, re.MULTILINE))

    withhold, instruct = {"withhold_result": "search"}, {"instruct": "Think."}
    told = {"told": {"intervene": instruct}, "told-blind": {"intervene": [instruct, withhold]}}
    file = Path(twins(3))
    data = yaml.safe_load(file.read_text())
    file.write_text(yaml.safe_dump(data | {"conditions": data["conditions"] | told}))
    usual = model(1, 0, lambda item: item < 2)
    studied(server, lambda seen: Say("No.") if "Think." in str(seen.body) else usual(seen), file)
    both = ["--condition", "plain", "--condition", "blind"]
    assert listed("--failed", "search:invoked", *both) == [("3", "blind"), ("3", "plain")]
    assert listed("--passed", "search:next-action", *both[:2]) == [("1", "plain"), ("2", "plain")]
    assert listed("--passed", "search:invoked", "--condition", "told") == []
    assert listed("--failed", "clock:invoked") == [(unit, "plain") for unit in "123"]
    for flags, message in {
        "search:invoked": "Choose with --condition: plain and blind; told and told-blind",
        "search:invokd": "search:invoked",
        "search:score --condition plain --condition told": "no chain under that",
    }.items():
        assert message in flat(cli("show", "run", "--failed", *flags.split(), status=2).stderr)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "arguments", "link", "changed"),
    [
        (model(1, 1, lambda _: False), [], "invoked", None),
        (model(1, 1), ["--drops"], "delivered", None),
        (model(1, 1), ["--pastes"], None, None),
        (model(0.5, 0.5), [], "next_action", False),
        (model(0.3, 0.9), [], "score", True),
        (model(0.5, 1), [], "score", True),
        (model(0.5, 0.5, lambda item: item % 2), [], None, False),
    ],
    ids=[
        "never calls",
        "drops it",
        "pastes it",
        "ignores it",
        "for the worse",
        "tosses a coin",
        "two losses",
    ],
)
def test_the_planted_fault_is_named(server, script, arguments, link, changed):
    chain = studied(server, script, twins(120, *arguments)).tool_chains[0]
    assert (chain.failed_link, chain.probes and chain.probes.changed) == (link, changed)
    assert ("cannot tell" in chain.statement) == (link is None)


@pytest.mark.slow
def test_a_result_that_shows_only_in_arguments_or_prose_is_not_called_ignored(server):
    def by_argument(seen):
        if len(seen.turns) > 3:
            return echo(seen)
        return Say(calls=[("search", {"after": seen.turns[-1]["content"]})])

    chain = studied(server, by_argument, twins(30)).tool_chains[0]
    assert not chain.probes.changed and chain.probes.with_arguments.changed
    assert chain.failed_link is None and "change the next action" in chain.statement

    def in_prose(seen):
        return SEARCH if len(seen.turns) == 1 else Say("Well" + "." * seen.number)

    chain = studied(server, in_prose, twins(30), out="prose").tool_chains[0]
    assert chain.failed_link is None and "varies too much" in chain.statement


@pytest.mark.slow
def test_an_effect_that_the_table_shows_is_never_denied(server):
    study = studied(server, lambda s: model(number_in(s) < 6, 0)(s), twins(12))
    chain = study.tool_chains[0]
    assert chain.score.calibrated[0] > 0 and chain.failed_link is None
    shares = [(0, 0.1)] * 3 + [(0.8, 1)]
    alike = chain.probes.model_copy(
        update={"difference": Estimate(estimate=0, calibrated=(-0.1, 0.1)), "changed": False}
    )
    chain = chain.model_copy(update={"probes": alike.model_copy(update={"with_arguments": alike})})
    link, statement = diagnosis(chain, Evidence(shares, 0, 0, None, True, Units.PERCENT))
    assert link is None and "seem to have an effect" in statement


def test_replies_under_the_agents_own_seed_are_no_pair(server):
    def by_seed(seen):
        return SEARCH if len(seen.turns) == 1 else Say(f"It is {seen.seed}.")

    actions = studied(server, by_seed, twins(3, "--seed")).tool_chains[0].probes
    assert (actions.across, actions.within) == (1, 1)


@pytest.mark.slow
def test_calls_side_by_side_are_paired_and_their_probes_reused_whatever_the_time(server):
    file = twins(2, defaults={"agent": {"command": COMMAND, "volatile": r"at \d+"}})
    write(
        "agent.py",
        LIGHT_AGENT
        + """
tools = [{"type": "function", "function": {"name": "search"}}]
turns = {n: [{"role": "user", "content": f"{question} {n} at {os.getpid()}"}] for n in "XY"}
for name in turns:
    said = post({"messages": turns[name], "tools": tools})[1]["choices"][0]["message"]
    turns[name] += [said, {"role": "tool", "tool_call_id": "call_0", "content": "Found."}]
order = "XY"
try:
    os.mkdir(f"opposite/{question}")
except FileExistsError:  # The item's other condition came first.
    order = "YX"
except FileNotFoundError:
    pass
for name in order:
    post({"messages": turns[name], "tools": tools})
print(1)
""",
    )

    def by_name(seen):
        return SEARCH if len(seen.turns) == 1 else Say(f"It is {int(' X ' in str(seen.turns))}.")

    assert studied(server, by_name, file).spent.calls == 16
    assert studied(server, by_name, file, out="again", reuse="run").spent.calls == 0
    Path("opposite").mkdir()
    study = studied(server, by_name, file, out="opposed")
    actions = study.tool_chains[0].probes
    assert (actions.units, actions.across, study.spent.calls) == (2, 0, 16)
    assert len(list(Path("opposite").iterdir())) == 2


@pytest.mark.slow
def test_a_forced_chain_says_so_and_the_unchanged_agent_has_its_own(server):
    server.script = lambda s: SEARCH if s.body.get("tool_choice") else model(1, 0, lambda _: 0)(s)
    agents(AGENT, 8)
    forced, blind = {"require_tool": "search"}, {"withhold_result": "search"}
    conditions = {"blind": {"intervene": blind}, "told": {"intervene": {"instruct": "Go."}}}
    conditions |= {"forced": {"intervene": forced}, "both": {"intervene": [forced, blind]}}
    file = protocol(conditions, task=TASK, defaults={"agent": {"command": COMMAND}}, share=True)
    chains = [c for c in studied(server, server.script, file).tool_chains if c.tool == "search"]
    assert [(c.condition, c.failed_link) for c in chains] == [("forced", None), ("told", "invoked")]
    assert chains[0].statement.startswith("Under forced, the chain holds")


def test_conditions_that_part_before_the_result_say_nothing_of_it(server):
    file = twins(4)
    write(
        "agent.py",
        Path("agent.py").read_text().replace("question}]", "question + str(os.getpid())}]"),
    )
    study = studied(server, model(1, 1), file)
    assert study.contrasts[0].parting.next_action.units == 4
    assert study.tool_chains[0].probes is None


@pytest.mark.slow
def test_the_difference_is_half_the_squared_distance_in_expectation(server):
    """Sixteen items are given the sixteen ways in which two coins can fall twice."""
    falls, asked = list(product((0, 1), repeat=4)), {}

    def coins(seen):
        if len(seen.turns) == 1:
            return SEARCH
        item, side = number_in(seen), seen.turns[-1]["content"] == "Found."
        sample = asked[item, side] = asked.get((item, side), -1) + 1
        return Say(f"It is {falls[item][2 * side + sample] * (side or is_fair)}.")

    for is_fair, distance in ((True, 0), (False, 0.25)):
        asked.clear()
        study = studied(server, coins, twins(16), out=f"run-{is_fair}")
        assert study.contrasts[0].parting.next_action.difference.estimate == distance


@pytest.mark.slow
def test_a_cap_at_any_call_loses_no_probe_and_pays_for_none_twice(server):
    server.script, file = model(1, 0), twins(2)
    for cap in range(3, 10):
        with pytest.raises(dcf.RunStopped):
            run_on(server, file=file, allow_code=True, max_calls=cap)
    study = dcf.analyze(run_on(server, file=file, allow_code=True, max_calls=10))
    assert (study.tool_chains[0].probes.units, study.probing.calls, len(server.seen)) == (2, 4, 10)
    verify_run(Path("run"))
    again = studied(server, server.script, file, out="again", reuse="run")
    assert (len(server.seen), again.spent.reused_calls) == (10, 10)
    assert again.tool_chains == study.tool_chains
    cli("repair", "run")
    assert dcf.analyze("run").tool_chains == study.tool_chains


@pytest.mark.slow
def test_clusters_widen_every_link(server):
    file = twins(12, task=TASK | {"cluster": "topic"})
    rows = [{"q": f"Item {n}.", "a": n, "topic": n // 4} for n in range(12)]
    write("items.jsonl", "\n".join(map(json.dumps, rows)))
    chain = studied(server, model(1, 0, lambda item: item < 8), file).tool_chains[0]
    assert chain.invoked.calibrated == (0, 1) and chain.score.calibrated[0] < 0
    assert chain.failed_link is None and "cannot tell" in chain.statement


def test_weighted_clusters_have_the_weighted_mean():
    values, weights = np.array([[1.0], [5.0], [2.0], [9.0]]), np.array([1.0, 3.0, 2.0, 2.0])
    rows = cluster_values(values, np.array([0, 0, 1, 1]), weights)[:, 0]
    assert rows.tolist() == [4, 5.5] and rows.mean() == np.average(values[:, 0], weights=weights)


def test_a_model_alone_is_probed_too_on_the_machine(server):
    def swayed(seen):
        return Say(decision("ACT", action="PULSE" if "Doubt" in str(seen.body) else "BYPASS"))

    server.script = swayed
    file = protocol(
        {"plain": {}, "told": {"instruction": "Doubt."}},
        environment=small_rig(), share=True, probe=True, blocks=2, contrasts="told - plain",
    )  # fmt: skip
    forecast = json.loads(cli("run-study", file, "--dry-run", "--format", "json").stdout)
    (contrast,) = (study := dcf.analyze(run_on(server, file=file))).contrasts
    actions = contrast.parting.next_action
    assert (actions.units, actions.across, actions.within, study.probing.calls) == (6, 1, 0, 12)
    assert contrast.parting.effect.estimate == pytest.approx(contrast.estimate)
    assert len({seen.seed for seen in server.seen}) == 24
    assert json.dumps(forecast).count('"calls": 36') == 1  # Two decisions and a probe, each.
    verify_run(Path("run"))


@pytest.mark.slow
def test_the_ablation_runs_as_written_and_costs_what_it_said(server):
    def script(seen):
        forced = (seen.body.get("tool_choice") or {}).get("function", {}).get("name")
        return Say(calls=[(forced, {})]) if forced else model(1, 0)(seen)

    server.script = script
    agents(AGENT, 2)
    file = protocol({"mine": {"agent": {"command": COMMAND}}}, task=TASK, share=True)
    run_on(server, file=file, allow_code=True, price="1,10")
    said = cli("init", "--ablate", "run").stderr
    assert "search was offered in 2 episodes, invoked in 2 and delivered in 2" in said
    assert "clock was offered in 2 episodes, invoked in 0" in said and "Warning" not in said
    assert "Expect about 42 calls for $0.0462" in said
    assert "Expect about 42 calls" in Path("ablation.yaml").read_text()
    command = shlex.split(said.rpartition("Next: dcf ")[2])
    cli(*command, "--api-base", server.url, "--price", "1,10", "--out", "ablated")
    study = dcf.analyze("ablated")
    assert list(study.conditions)[:4] == [
        "plain",
        "blind-search",
        "without-search",
        "forced-search",
    ]
    assert study.spent.reused_calls == 4 and abs(study.as_if_paid.calls - 42) <= 4
    assert [(c.tool, c.condition, c.delivered.count) for c in study.tool_chains] == [
        ("search", "plain", 2),
        ("clock", "forced-clock", 2),
        ("clock", "plain", 0),
    ]
    assert not study.gate_blockers and study.rates["invocation:clock"].count == 0
    assert "exists already" in cli("init", "--ablate", "run", status=2).stderr
    assert "is a copy from the run" in cli("init", "--ablate", "run", "far/away").stderr
    cli("validate", "far/away.yaml", "--allow-code")
    write("agent.py", "print(1)")
    assert "not as they were in the run: agent.py" in cli("init", "--ablate", "run", "b").stderr


def test_an_ablation_needs_an_agent_with_tools(server):
    assert "no `agent`" in cli("init", "--ablate", run_on(server), status=2).stderr
    server.script = echo
    folder = run_on(server, file=agents("print(ask())", 1), allow_code=True, out="bare")
    assert "offered the model a tool" in cli("init", "--ablate", folder, status=2).stderr
    assert not Path("ablation.yaml").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "route"), [("agent.py", DIRECT), ("anthropic_agent.py", MODELS["anthropic"])]
)
def test_the_reported_designs_run_on_both_sdks(server, agent, route):
    def calculating(seen):
        if len(seen.turns) == 1 and seen.body.get("tools"):
            return Say(calls=[("calculator", {"left": 6, "operation": "*", "right": 7})])
        return Say("42" if '"42"' in json.dumps(seen.turns[-1]) else "0")

    server.script = calculating
    write("one.jsonl", json.dumps({"question": "Six sevens?", "answer": 42}))
    command = [sys.executable, str(ROOT / "examples/own-agent" / agent)]
    file = protocol(
        {"plain": {}},
        extends=str(ROOT / "examples/reported-designs/study.yaml"),
        task={"items": "one.jsonl"},
        defaults={"agent": {"command": command}},
    )
    study = dcf.analyze(run_on(server, route, file, allow_code=True, concurrency=2))
    assert [each.estimate for each in study.contrasts] == [0, 1, 1]
    assert [each.parting.next_action.across for each in study.contrasts] == [0, 1, 1]
    assert not study.gate_blockers and read_run(Path("run")).manifest.protocol.probe


def test_a_simulated_model_is_said_to_call_no_tool():
    study = dcf.analyze(dcf.run_study(twins(1), allow_code=True))
    assert "simulated-agent" in [each.code for each in study.notices]
