"""Resuming reuses a run's own journal, which only grows."""

import json
import sys
from pathlib import Path

import pytest
import yaml
from agent_studies import LIGHT_AGENT, agents, echo, number_in
from helpers import cli, run_on, write
from loopback import Say, error

import dcf
from dcf.store.folder import read_run

JOURNAL = Path("run/journal.jsonl")
AGENT = {"command": [sys.executable, "-S", "agent.py"]}
LONG = """
turns = [{"role": "user", "content": question}]
for number in range(int(sys.argv[1])):
    turns.append(post({"messages": turns})[1]["choices"][0]["message"])
    turns.append({"role": "user", "content": f"Result {number}: " + "text " * 40})
print(turns[-2]["content"])
"""


def play(server, file, **options):
    before = JOURNAL.read_bytes() if JOURNAL.exists() else b""
    try:
        return dcf.analyze(run_on(server, file=file, allow_code=True, price="1,10", **options))
    finally:
        assert JOURNAL.read_bytes().startswith(before)


def stop(server, file, calls, **options):
    with pytest.raises(dcf.RunStopped, match="--max-calls"):
        play(server, file, max_calls=calls, **options)


@pytest.mark.slow
def test_a_mended_agent_plays_every_episode_and_pays_for_no_reply_twice(server):
    server.script = echo
    file = agents("ask(); print('It is -1.')", 6)
    stop(server, file, 4)
    assert [each.utility for each in read_run(Path("run")).trajectories] == [0] * 4
    write("agent.py", LIGHT_AGENT + "print(ask())")
    study = play(server, file, allow_deviations=True)
    assert (study.conditions["mine"].score, study.spent.calls, len(server.seen)) == (1, 6, 6)
    assert "the agent's file" in study.deviations[0]
    cli("verify", "run")


@pytest.mark.slow
def test_a_reply_that_gave_way_to_another_request_is_taken_again(server):
    """The reviewer's request quotes the agent, so each edit of the agent changes it."""
    server.script = echo
    conditions = {"mine": {"agent": AGENT, "review": {"reviewer": "openai/other"}}}
    file = agents("print('First: 1')", 6, conditions)

    def as_agent(text, calls):
        write("agent.py", LIGHT_AGENT + f"print({text!r})")
        stop(server, file, calls, allow_deviations=True)

    as_agent("First: 1", 2)
    as_agent("Second: 1", 4)
    write("agent.py", LIGHT_AGENT + "print('First: 1')")
    study = play(server, file, allow_deviations=True)
    requests = [json.dumps(seen.turns) for seen in server.seen]
    assert len(set(requests)) == len(requests) == study.spent.calls == 6 + 2
    assert study.conditions["mine"].usage.calls == 6
    cli("verify", "run")


def test_an_agent_that_is_unchanged_does_not_run_again_for_a_mended_scorer(server):
    server.script = echo
    file = agents("open('ran', 'a').write('.'); print(ask(f'{question} {time.time()}'))", 4)
    write(file, Path(file).read_text().replace("scorer: number", "scorer: score.py:score"))
    write("score.py", "def score(reply): return False")
    stop(server, file, 2)
    finished = len(read_run(Path("run")).trajectories)
    Path("ran").unlink()
    write("score.py", "def score(reply, target): return reply == f'It is {target}.'")
    study = play(server, file, allow_deviations=True)
    assert (finished, Path("ran").read_text(), study.conditions["mine"].score) == (2, "..", 1)


def test_an_episode_that_is_put_off_at_its_review_stores_its_draft_once(server):
    def script(seen):
        is_refused = "Review" in str(seen.turns) and number_in(seen) == 1
        return error(400, "No.", type="invalid_request_error") if is_refused else echo(seen)

    server.script = script
    file = agents("print(ask())", 4, {"mine": {"agent": AGENT, "review": True}})
    assert play(server, file).conditions["mine"].score == 1
    cli("verify", "run")


@pytest.mark.slow
def test_the_journal_grows_in_step_with_a_conversation(server):
    server.script = lambda seen: Say(f"Step {len(seen.turns)} is done. It is 0.")
    sizes = {}
    for calls in (20, 200):
        agent = {"command": [*AGENT["command"], str(calls)], "calls": calls}
        file = agents(LONG, 1, {"mine": {"agent": agent}})
        run = read_run(run_on(server, file=file, allow_code=True, out=f"run-{calls}"))
        sizes[calls] = (run.folder / "journal.jsonl").stat().st_size
    assert 9 < sizes[200] / sizes[20] < 10.5
    last = run.trajectories[0].calls[-1]
    assert run.journal.request(last)["messages"] == server.seen[-1].body["messages"]


def test_repair_leaves_the_journals_lines_and_a_second_fault_is_found(server):
    server.script = echo
    file = agents("print(ask())", 3)
    play(server, file)
    JOURNAL.write_text(JOURNAL.read_text().replace("It is 1.", "It is 7.", 1))
    damaged = JOURNAL.read_bytes()
    cli("repair", "run")
    assert JOURNAL.read_bytes().startswith(damaged)
    assert play(server, file).conditions["mine"].score == 1
    assert len(server.seen) == 4
    JOURNAL.write_text(JOURNAL.read_text().replace("It is 2.", "It is 7.", 1))
    assert "dcf repair" in cli("analyze", "run", status=2).stderr


STAGE = """
import uuid
async def again(context, draft): return await context.decide({note}, role="review")
def score(reply, target): return reply == f"It is {{target}}."
"""


def staged(conditions, scorer="number", **extensions):
    file = agents("", 6, conditions)
    data = yaml.safe_load(Path(file).read_text()) | {"extensions": extensions}
    data["task"]["scorer"] = scorer
    return write(file, yaml.safe_dump(data))


def test_a_stage_in_the_scorers_file_is_mended_in_every_episode_and_can_be_reused(server):
    server.script = lambda seen: Say("It is -1.") if "Bad" in str(seen.turns) else echo(seen)
    write("mine.py", STAGE.format(note="'Bad.'"))
    file = staged({"b": {"stages": ["again"]}}, "mine.py:score", again="mine.py:again")
    stop(server, file, 8)
    write("mine.py", STAGE.format(note="'Good.'"))
    assert play(server, file, allow_deviations=True).conditions["b"].score == 1
    assert play(server, file, reuse="run", out="second").spent.calls == 0


def test_mending_one_stage_pays_nothing_for_a_noisy_other(server):
    server.script = echo
    write("noisy.py", STAGE.format(note="str(uuid.uuid4())"))
    write("mine.py", STAGE.format(note="'Again.'"))
    conditions = {"a": {"stages": ["noisy"]}, "b": {"stages": ["mine"]}}
    file = staged(conditions, noisy="noisy.py:again", mine="mine.py:again")
    stop(server, file, 20)
    write("mine.py", STAGE.format(note="'Again.' "))
    assert play(server, file, allow_deviations=True).spent.calls == 24


def test_a_template_that_was_answered_cannot_be_rewritten_after_a_replay(server):
    server.script = echo
    write("mine.py", STAGE.format(note="1"))

    def worded(instruction):
        return staged({"b": {"review": {"instruction": instruction}}}, "mine.py:score")

    file = worded("{{ reply.nothing if 'none' in reply else 1 }}")
    stop(server, file, 6)
    write("mine.py", STAGE.format(note="2"))
    server.script = lambda seen: Say("none")
    with pytest.raises(dcf.RunStopped, match="Mend it"):
        play(server, file, allow_deviations=True)
    with pytest.raises(dcf.InputError, match="already answered"):
        play(server, worded("Check well."), allow_deviations=True)


def in_a_folder(stages, scorer, **settings):
    """The agent always prints the same, so only the folder tells its attempts apart."""
    work = "open('notes' if os.path.exists('out') else 'out', 'w').write(ask()); print('Done.')"
    file = agents(work, 2, {"a": {"agent": AGENT, "stages": stages}})
    Path("start").mkdir()
    write("mine.py", "def score(diff): return 'out\\n@@ -0,0 +1 @@\\n+good' in diff")
    data = yaml.safe_load(Path(file).read_text()) | settings
    data["task"] |= {"workspace": "start", "scorer": scorer}
    return write(file, yaml.safe_dump(data))


@pytest.mark.parametrize("stages", [[], ["review"]])
@pytest.mark.slow
def test_after_a_repair_nothing_rests_on_the_files_of_a_lost_reply(server, stages):
    server.script = lambda seen: Say("good" if seen.number > 1 else "good one")
    file = in_a_folder(stages, "mine.py:score")
    assert play(server, file).conditions["a"].score == 1
    JOURNAL.write_text(JOURNAL.read_text().replace("good one", "good two", 1))
    cli("repair", "run")
    server.script = lambda seen: Say("bad")
    assert play(server, file).conditions["a"].score == 0.5


@pytest.mark.slow
def test_a_review_runs_again_if_a_mended_stage_hands_it_other_files(server):
    def script(seen):
        is_first = [each.turns for each in server.seen].count(seen.turns) == 1
        return Say("bad" if is_first else "good")

    server.script = script
    pick = "async def pick(context, draft):\n second = await context.decide(role='x')\n return "
    write("pick.py", pick + "draft")
    file = in_a_folder(["pick", "review"], "mine.py:score", extensions={"pick": "pick.py:pick"})
    stop(server, file, 4)
    write("pick.py", pick + "second")
    assert play(server, file, allow_deviations=True).conditions["a"].score == 1
