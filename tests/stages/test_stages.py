"""All stages in one protocol, a user's own among them, over HTTP."""

import json
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest
from helpers import ROOT, cli, figures, flat, protocol, run_on, small_rig, study, write
from loopback import DIRECT, Raw, Say, error, player

import dcf
from dcf.run.stored.verify import verify_run
from dcf.store.folder import read_run

STRONG = "openai/strong"
CODE = f"""
    import asyncio, pathlib, random
    import dcf

    async def escalate(context, draft):
        pathlib.Path("ran").touch()
        others = await asyncio.gather(*(context.branch("a").decide(role="sample") for _ in "ab"))
        if others == [draft, draft]:
            return draft
        hint = await context.ask("Any hint?", role="hinter", sampling={{"temperature": 1}})
        return await context.decide(hint, role="expert", model="{STRONG}")

    class Asks(dcf.Aid):
        calls = 1

        async def show(self, view, provisional, context):
            return await context.ask(f"Is {{provisional}} wise?", role="helper")

    async def runaway(context, draft):
        async def loop(branch):
            while True:
                try:
                    await branch.decide(role="again")
                except Exception:
                    pass
        await asyncio.gather(loop(context.branch("a")), loop(context.branch("b")))

    async def careless(context, draft):
        try:
            return await context.decide(f"Think of {{random.random()}}.", role="again")
        except Exception:
            return draft

    async def tangled(context, draft):
        await asyncio.gather(context.decide(role="a"), context.decide(role="b"))

    async def wrong(context, draft):
        return "ACT"
    """
STAGES = {
    "direct": [],
    "critique": [{"review": {"rounds": 2, "aids": ["asks"], "reviewer": "self"}}],
    "judged": [{"best_of": {"n": 3, "judge": STRONG}}],
    "debate": [{"debate": {"agents": 3, "rounds": 2}}],
    "planned": ["plan", {"vote": 3}],
    "mine": [{"vote": 2}, "escalate"],
}


def with_stages(stages, **extensions):
    write("mine.py", CODE)
    return protocol(
        {name: {"stages": own} for name, own in stages.items()},
        environment=small_rig(),
        fork=len(stages) > 1,
        extensions={name: f"mine.py:{made}" for name, made in extensions.items()},
    )


def answer(seen):
    said = player(seen) if "response_format" in seen.body else Say("Best: 2")
    said.usage = (len(json.dumps(seen.body)) // 4, 40)
    return said


def dollars(seen):
    return answer(seen).usage[0] * (9 if seen.body["model"] == "strong" else 1) / 1e6


@pytest.fixture
def play(server):
    server.script = answer
    file = with_stages(STAGES, escalate="escalate", asks="Asks")
    options = {"allow_code": True, "price": ["1,0", f"{STRONG}=9,0"], "concurrency": 8}
    return lambda **more: run_on(server, DIRECT, file, **options | more)


@pytest.mark.slow
def test_calls_and_dollars_are_the_servers_own_and_the_dry_run_bounds_them(server, play):
    result = dcf.analyze(play())
    assert result.spent.calls == len(server.seen)
    assert result.spent.usd == pytest.approx(sum(map(dollars, server.seen)))
    run = read_run(Path("run"))
    assert {p for t in run.trajectories for p in t.calls} == set(run.journal.calls)
    assert len({seen.seed for seen in server.seen}) == len(server.seen)
    assert {call.role for call in run.journal.calls.values() if call.attempt} == {
        *("draft", "review", "reviewer", "helper", "sample", "judge", "debater", "planner"),
        *("hinter", "expert"),
    }
    debate = result.conditions["debate"]
    assert (
        debate.usage.calls
        == 9 * debate.stages["debate"].due
        == debate.stages["debate"].calls * 9 / 8
    )
    Path("ran").unlink()
    dry = cli("run-study", "trial.yaml", "--allow-code", "--dry-run").stdout
    most = flat(dry).split("retry and token ")[1].split()[0]
    assert len(server.seen) < int(most.replace(",", "")) and not Path("ran").exists()
    shown = cli("show", "run", "--transcript").stdout
    assert shown.count("--- Call") == sum(each.usage.calls for each in result.conditions.values())
    assert "reviewer, round 1, in a conversation of its own" in shown and "Any hint?" in shown


@pytest.mark.slow
def test_faults_caps_and_concurrency_change_nothing(server, play):
    expected, calls = figures(play(out="calm", concurrency=1)), len(server.seen)
    tries = Counter()

    def flaky(seen):
        tries[seen.seed] += 1
        fails = tries[seen.seed] == 1 and seen.seed % 9 == 0
        return [error(500, "oops"), Raw(0)][seen.seed % 2] if fails else answer(seen)

    server.script, server.latency = flaky, 0.01
    server.seen.clear()
    server.loads.clear()
    for cap in (5, 33, 70):
        with pytest.raises(dcf.RunStopped, match="--max-calls"):
            play(max_calls=cap, concurrency=5)
        assert len(server.seen) == cap
    assert max(server.loads) == 5
    assert figures(play(concurrency=64)) == expected
    assert len(server.seen) == calls + dcf.analyze("run").faults
    verify_run(Path("run"), allow_code=True)


@pytest.mark.slow
def test_a_run_resumes_from_any_cut_of_its_journal(server, play):
    expected, calls = figures(play(out="whole")), len(server.seen)
    journal = Path("whole/journal.jsonl").read_bytes()
    for cut in random.Random(3).sample(range(200, len(journal)), 12):
        shutil.copytree("whole", out := Path(f"cut-{cut}"))
        (out / "journal.jsonl").write_bytes(journal[:cut])
        kept = sum(bool(call.attempt) for call in read_run(out).journal.calls.values())
        server.seen.clear()
        assert figures(play(out=out)) == expected
        assert len(server.seen) == calls - kept
        verify_run(out)


@pytest.mark.slow
def test_verify_runs_a_users_code_only_on_request_and_says_which(play):
    play()
    Path("ran").unlink()
    assert "was not run" in flat(cli("verify", "run").stdout) and not Path("ran").exists()
    assert "was run again" in flat(cli("verify", "run", "--allow-code").stdout)
    write("mine.py", CODE + "# Changed.\n")
    assert "has changed" in cli("verify", "run", "--allow-code", status=2).stderr


def test_a_runaway_stage_ends_at_its_budget_and_leaves_the_draft(server):
    file = with_stages({"only": [{"runaway": {"calls": 5}}]}, runaway="runaway")
    server.latency = 0.003
    result = dcf.analyze(run_on(server, DIRECT, file, allow_code=True, concurrency=8))
    chain = result.conditions["only"].stages["runaway"]
    assert (chain.failed, chain.changed, chain.calls) == (chain.due, 0, 5 * chain.due)
    assert len(server.seen) == result.spent.calls == 6 * chain.due
    verify_run(Path("run"))


def test_a_stage_cannot_swallow_a_cap_and_one_that_asks_afresh_still_resumes(server):
    file = with_stages({"only": ["careless"]}, careless="careless")
    with pytest.raises(dcf.RunStopped, match="--max-calls"):
        run_on(server, DIRECT, file, allow_code=True, max_calls=1)
    assert not read_run(Path("run")).trajectories
    run_on(server, DIRECT, file, allow_code=True)
    journal = Path("run/journal.jsonl")
    journal.write_text(journal.read_text().rpartition('{"type":"call"')[0])
    assert dcf.analyze(run_on(server, DIRECT, file, allow_code=True)).spent.calls == len(
        server.seen
    )
    verify_run(Path("run"))
    assert "something else" in cli("verify", "run", "--allow-code", status=1).stderr


@pytest.mark.parametrize(
    ("name", "error_type", "message"),
    [
        ("tangled", dcf.RunStopped, r"context\.branch"),
        ("wrong", dcf.RunStopped, "neither the draft nor"),
        ("Asks", dcf.InputError, "must be a stage"),
    ],
)
def test_a_faulty_stage_is_named(name, error_type, message):
    with pytest.raises(error_type, match=message):
        dcf.run_study(with_stages({"only": ["mine"]}, mine=name), allow_code=True)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        (["voet"], "Did you mean 'vote'"),
        ([{"vote": 0}], "stages.0.vote"),
        (["vote"], "required"),
        ([{"vote": 3, "plan": {}}], "give one stage"),
        ([{"vote": 3}, "plan"], "Put it first"),
        ([{"debate": {"round": 2}}], "Did you mean 'rounds'"),
        ([{"review": {"when": "world == 'W0'"}}], "nothing is named 'world'"),
        ([{"review": {"when": "kind =="}}], "is no expression"),
    ],
)
def test_bad_stages_are_refused_with_their_line(stages, message):
    refusal = cli("validate", protocol({"only": {"stages": stages}}), status=2).stderr
    assert message in refusal and "trial.yaml:" in refusal


@pytest.mark.slow
def test_a_design_with_real_models_in_it_is_tried_for_free():
    file = with_stages(STAGES, escalate="escalate", asks="Asks")
    planted = {"simulated.discern": 1, "simulated.noise": 10}
    result = study(file, allow_code=True, overrides=planted, blocks=3)
    assert result.simulated and f"{STRONG}: it was not called" in " ".join(result.notes)
    for condition, stage in (("judged", "best_of"), ("debate", "debate")):
        chain = result.conditions[condition].stages[stage]
        assert chain.better > 0 == chain.worse


def test_the_short_form_of_a_review_makes_the_same_calls(server):
    review = {"aids": ["projection"], "reviewer": "self"}
    for out, condition in (
        ("short", {"review": review}),
        ("long", {"stages": [{"review": review}]}),
    ):
        run_on(server, DIRECT, protocol({"only": condition}, environment=small_rig()), out=out)
    bodies = [seen.body for seen in server.seen]
    assert bodies[: len(bodies) // 2] == bodies[len(bodies) // 2 :]


def test_the_worked_stage_is_short_and_runs():
    shutil.copytree(ROOT / "examples/own-stage", "example")
    assert len(Path("example/escalate.py").read_text().splitlines()) <= 15
    chain = study("example/study.yaml", allow_code=True, blocks=1).conditions["cascade"].stages
    assert chain["escalate"].due < chain["escalate"].calls < 2 * chain["escalate"].due


ON_ITEMS = {
    "task": {
        "items": str(ROOT / "protocols/starters/questions.jsonl"),
        "prompt": "{{ question }}",
        "target": "answer",
        "scorer": "number",
        "sample": 4,
    }
}


@pytest.mark.slow
@pytest.mark.parametrize("on_items", [False, True])
@pytest.mark.parametrize(
    ("name", "code", "settings"),
    [
        ("best_of", "BestOf", {"n": 3}),
        ("debate", "Debate", {"agents": 2}),
        ("review", "Review", {"reviewer": "self", "when": "true"}),
        ("vote", "Vote", {"n": 3}),
    ],
)
def test_a_built_in_stage_works_as_an_extension(on_items, name, code, settings):
    file = protocol(
        {"only": {"stages": [{"mine": settings}]}},
        extensions={"mine": f"{ROOT}/dcf/stages/{name}.py:{code}"},
        defaults={"simulated": {"accuracy": 0.3} if on_items else {"noise": 30}},
        **ON_ITEMS if on_items else {"environment": small_rig()},
    )
    chain = study(file, allow_code=True, out="run").conditions["only"].stages["mine"]
    assert chain.failed == 0 and chain.calls >= 2 * chain.due > 0
    verify_run(Path("run"), allow_code=True)


@pytest.mark.parametrize(("on_items", "setting"), [(False, "mend"), (True, "reconsider")])
def test_a_setting_of_the_other_kind_of_task_gets_a_warning(on_items, setting):
    file = protocol({"only": {"simulated": {setting: 0.5}}}, **ON_ITEMS if on_items else {})
    assert f"simulated.{setting}: this is a setting of" in cli("validate", file).stderr
