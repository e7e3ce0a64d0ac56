"""--reuse, through real clients to a server whose every reply is a new sample."""

import json
import re
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, cli, cli_json, figures, flat, lines, protocol, small_rig, write
from loopback import DIRECT, MODELS, Say, Server, any_machine_player
from PIL import Image

import dcf

VOTE = {"stages": [{"vote": 3}]}
TWO = {"plain": {}, "critique": {"review": True}}
AGENT = (ROOT / "tests/stored/agent/agent.py").read_text().partition('post({}, "/emb')[0]


def sampling(seen):
    if "to grade" in str(seen.body):
        return Say(f"Score: {seen.number % 2}")
    following = int(re.search(r"follows (\d+)", str(seen.body))[1]) + 1
    return Say(f"Sample #{seen.number}#. The answer is {following + (seen.number % 3 == 0)}.")


@pytest.fixture(autouse=True)
def model(server):
    server.script = sampling


def design(conditions=TWO, numbers=range(4), task=None, **settings):
    rows = ({"id": f"q{i}", "q": f"What follows {n}?", "a": n + 1} for i, n in enumerate(numbers))
    write("items.jsonl", "\n".join(map(json.dumps, rows)))
    usual = {"items": "items.jsonl", "prompt": "{{ q }}", "target": "a", "scorer": "number"}
    return protocol(conditions, task=usual | (task or {}), **settings)


def play(server, out, *reuse, model=DIRECT, **options):
    """The study, and how many requests reached the server. The run must verify."""
    before = len(server.seen)
    options = {"api_base": server.url, "price": "1,2", "allow_code": True} | options
    study = dcf.analyze(dcf.run_study("trial.yaml", model, out=out, reuse=reuse, **options))
    cli("verify", out)
    return study, len(server.seen) - before


def flags(server):
    return ["--model", DIRECT, "--api-base", server.url, "--price", "1,2", "--allow-code"]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def agent(code, **settings):
    write("agent.py", AGENT + code)
    return {"agent": {"command": ["python", "-S", "agent.py"], **settings}}


def caveats(study):
    return " ".join(study.contrasts[0].caveats)


@pytest.mark.slow
@pytest.mark.parametrize(("share", "paid"), [(False, 8), (True, 4)])
def test_a_new_condition_pays_only_for_its_own_calls(server, share, paid):
    design({"plain": {}}, share=share)
    old, _ = play(server, "old")
    stored = contents("old")
    design(share=share)
    new, sent = play(server, "new", Path("old"), max_calls=paid)
    assert (sent, new.spent.calls, new.spent.reused_calls) == (paid, paid, 4)
    assert new.spent.usd == pytest.approx(paid * 780e-6)
    assert new.as_if_paid.usd == pytest.approx((paid + 4) * 780e-6)
    assert new.conditions["plain"] == old.conditions["plain"]
    assert "not played at the same time: plain reuses 4 of 4 calls, from 20" in caveats(new)
    assert not new.contrasts[0].seen_before
    assert contents("old") == stored
    shutil.rmtree("old")
    cli("verify", "new")
    assert "Reused from earlier runs: 4 more calls" in flat(cli("analyze", "new").stdout)


@pytest.mark.slow
def test_the_same_study_costs_nothing_and_keeps_its_figures(server):
    server.script = any_machine_player
    protocol(TWO, environment=small_rig(), replies="tools", fork=True, blocks=2)
    play(server, "old")
    new, sent = play(server, "new", "old", max_calls=0, max_cost=0)
    assert (sent, new.spent.usd, figures("new")) == (0, 0, figures("old"))
    plans = [cli_json("power", run) for run in ("old", "new")]
    assert json.dumps(plans[1]).replace("pilot new", "pilot old") == json.dumps(plans[0])


def test_a_changed_scorer_takes_no_call_and_is_stated_even_down_a_chain(server):
    server.script = lambda seen: Say("Sample #1#. The answer is 2.")
    design(numbers=(numbers := (0, 1, 1, 1)))
    old, _ = play(server, "old")
    design(numbers=numbers, task={"answer": r"#(\d+)#"})
    for out, source in (("new", "old"), ("newer", "new")):
        study, sent = play(server, out, source)
        assert sent == 0
        assert (old.conditions["plain"].score, study.conditions["plain"].score) == (0.75, 0.25)
        assert "scorer was changed after a result was seen. What differs: its set" in caveats(study)
        assert "same time" not in caveats(study)


def test_a_mended_target_function_margin_or_primary_contrast_is_stated(server):
    write("score.py", "def score(answer): return 'Sample' in answer")
    design(task={"scorer": "score.py:score"}, margin=0.1, contrasts=["critique - plain"])
    play(server, "old")
    write("score.py", "def score(answer): return False")
    design(task={"scorer": "score.py:score"}, margin=0.5, contrasts=["plain - critique"])
    write("items.jsonl", Path("items.jsonl").read_text().replace('"a": 1}', '"a": 7}'))
    new, sent = play(server, "new", "old")
    assert (sent, new.conditions["plain"].score) == (0, 0)
    for words in ("its code (scorer); the targets", "changed to 0.5", "became the primary"):
        assert words in caveats(new)


def test_a_change_in_how_spend_is_counted_is_stated(server):
    conditions = {"plain": {}, "critique": {"review": {"reviewer": "openai/other"}}}
    design(conditions)
    play(server, "old")
    design(conditions, uncounted_models=["openai/other"])
    new, sent = play(server, "new", "old")
    assert (sent, "What differs: how spend is counted." in caveats(new)) == (0, True)


def test_judges_are_reused_with_their_failed_tries_unless_the_rubric_changed(server):
    design({"plain": {}}, range(1), {"scorer": "judge"})
    server.script = lambda seen: Say("Hm.") if 2 <= seen.number <= 4 else sampling(seen)
    with pytest.raises(dcf.RunStopped, match="The judge gave no score"):
        play(server, "old")
    old, _ = play(server, "old")
    new, sent = play(server, "new", "old")
    assert (sent, new.spent.reused_calls, new.judging) == (0, 5, old.judging)
    design({"plain": {}}, range(1), {"scorer": "judge", "rubric": "Be strict."})
    assert play(server, "strict", "old")[1] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("numbers", "blocks", "paid"),
    [(range(6), 1, 6), (range(3), 1, 0), ([0, 1, 2, 9], 1, 3), (range(4), 2, 12)],
    ids=["added", "dropped", "same id and other text", "another pass"],
)
def test_a_contrast_whose_units_changed_was_seen_before(server, numbers, blocks, paid):
    design(margin=0.99)
    play(server, "old")
    design(numbers=numbers, blocks=blocks, margin=0.99)
    new, sent = play(server, "new", "old")
    assert (sent, new.contrasts[0].seen_before) == (paid, True)
    for each in lines("new/trajectories.jsonl"):
        assert float(each["answer"]) - numbers[int(each["item"][1:])] in (1, 2)


def test_the_order_of_the_items_is_no_change_of_units_but_their_clusters_are(server):
    design()
    play(server, "old")
    write("items.jsonl", "\n".join(reversed(Path("items.jsonl").read_text().splitlines())))
    new, sent = play(server, "new", "old")
    assert (sent, new.contrasts[0].seen_before) == (0, False)
    design(task={"cluster": "half"})
    rows = (row | {"half": row["a"] % 2} for row in lines("items.jsonl"))
    write("items.jsonl", "\n".join(map(json.dumps, rows)))
    assert play(server, "clustered", "old")[0].contrasts[0].seen_before


@pytest.mark.parametrize(
    ("was", "now", "order", "paid", "is_seen"),
    [
        (2, 2, {}, 0, False),
        (1, 2, {}, 0, True),
        (2, 1, {}, 42, True),
        (3, 2, {}, 14, True),
        (2, 2, {"seed": 5}, 22, True),
    ],
    ids=["the same", "added", "removed", "fewer", "other groups"],
)
@pytest.mark.slow
def test_a_contrast_whose_looks_changed_was_seen_before(
    server, capsys, was, now, order, paid, is_seen
):
    server.script = lambda seen: Say("0" if seen.replies_so_far else "-1")
    settings = {"numbers": [-1] * 42, "share": True, "contrasts": ["critique - plain"]}
    design(looks=was, **settings)
    old, _ = play(server, "old")
    assert old.items == 42 // was
    design(looks=now, task=order, **settings)
    new, sent = play(server, "new", "old")
    assert (sent, new.items, new.contrasts[0].verdict) == (paid, 42 // now, "better")
    assert ("meets no --require" in capsys.readouterr().err) == is_seen
    cli("analyze", "new", "--require", "better", status=int(is_seen))


@pytest.mark.slow
def test_seen_before_survives_resuming_chains_and_export(server, capsys):
    server.script = lambda seen: Say("0" if seen.replies_so_far else "-1")
    design(numbers=[-1] * 12)
    play(server, "old")
    cli("analyze", "old", "--require", "better")
    design(numbers=[-1] * 14)
    with pytest.raises(dcf.RunStopped):
        play(server, "new", "old", max_calls=1)
    play(server, "new")
    assert "this run began with --reuse" in capsys.readouterr().err
    assert play(server, "newer", "new")[1] == 0
    write("export.csv", cli("export", "newer").stdout)
    for source in ("new", "newer", "export.csv"):
        for asked in ([], ["--contrast", "2 * critique - 2 * plain"]):
            done = cli("analyze", source, *asked, "--require", "better", "--format=json", status=1)
            contrast = json.loads(done.stdout)["studies"][0]["contrasts"][-1]
            assert (contrast["verdict"], contrast["seen_before"]) == ("better", True)
            assert "seen in an earlier run" in done.stderr
    manifest = json.loads(Path("new/manifest.json").read_text())
    write("new/manifest.json", json.dumps(manifest | {"seen_runs": []}))
    assert "run_hash" in cli("analyze", "new", status=2).stderr


def test_an_item_whose_image_was_replaced_is_another_unit(server):
    design(numbers=range(2), task={"images": ["picture"], "prompt": "{{ picture }} {{ q }}"})
    rows = (row | {"picture": f"{row['id']}.png"} for row in lines("items.jsonl"))
    write("items.jsonl", "\n".join(map(json.dumps, rows)))
    for name in ("q0.png", "q1.png"):
        Image.new("RGB", (2, 2), "red").save(name)
    play(server, "old")
    Image.new("RGB", (2, 2), "blue").save("q1.png")
    new, sent = play(server, "new", "old")
    assert (sent, new.contrasts[0].seen_before) == (3, True)


def test_only_contrasts_that_were_seen_are_marked_under_any_name(server):
    design(share=True)
    play(server, "old")
    conditions = {"a": TWO["plain"], "b": TWO["critique"], "vote": VOTE}
    design(conditions, range(5), share=True, contrasts=["vote - a", "b - a"])
    for out, source in (("new", "old"), ("newer", "new")):
        assert [c.seen_before for c in play(server, out, source)[0].contrasts] == [False, True]


def test_an_extended_run_is_not_cleared_by_reusing_it(server):
    design()
    play(server, "old")
    play(server, "old", blocks=2)
    assert play(server, "new", "old", blocks=2)[0].contrasts[0].seen_before


def test_a_run_that_stopped_early_is_finished_and_several_runs_add_up(server):
    design({"plain": {}, "vote": VOTE})
    with pytest.raises(dcf.RunStopped):
        play(server, "stopped", max_calls=9)
    new, sent = play(server, "finished", "stopped")
    assert (sent, new.spent.reused_calls, new.contrasts[0].seen_before) == (7, 9, False)
    design({"critique": TWO["critique"]})
    play(server, "other")
    design(TWO | {"vote": VOTE})
    with pytest.raises(dcf.RunStopped):
        play(server, "all", "finished", max_calls=0)
    assert play(server, "all", "other", "finished", max_calls=0)[0].spent.reused_calls == 24


@pytest.mark.parametrize("share", [False, True])
def test_no_reply_serves_two_samples_or_two_units(server, share):
    design({"vote": VOTE}, [5, 5], share=share)
    play(server, "old")
    design({"vote": {"stages": [{"vote": 5}]}}, [5, 5, 5], share=share)
    assert play(server, "new", "old", "old")[1] == 15 - 6
    samples = re.findall(r"#\d+#", Path("new/journal.jsonl").read_text())
    assert len(set(samples)) == 15


def test_forks_that_are_renumbered_or_joined_take_no_reply_to_another_request(server):
    server.script = lambda seen: Say("1" if "Be terse" in str(seen.body) else "2")
    terse = {"t": {"instruction": "Be terse."}, "t2": {"instruction": "Be terse.", "review": True}}
    design({**TWO, "t": terse["t"]}, [0], fork=True)
    play(server, "old")
    design(terse | TWO, [0], fork=True)
    new, _ = play(server, "new", "old")
    assert [each.score for each in new.conditions.values()] == [1, 1, 0, 0]


@pytest.mark.slow
def test_nothing_is_taken_from_another_server_model_or_seed(server, capsys):
    design({"plain": {}})
    play(server, "old")
    other = Server()
    other.script = sampling
    try:
        assert play(other, "moved", "old")[1] == 4
        assert f"it reached {DIRECT} at {server.url}" in capsys.readouterr().err
        with pytest.raises(dcf.RunStopped):
            play(other, "mixed", max_calls=1)
    finally:
        other.shutdown()
        other.server_close()
    play(server, "mixed")
    assert play(server, "part", "mixed")[1] == 1
    assert play(server, "renamed", "old", model="openai/other")[1] == 4
    assert play(server, "reseeded", "old", seed=2)[1] == 4
    assert "its seed is 1, and this run's is 2" in capsys.readouterr().err


def test_simulated_python_and_stand_in_replies_are_never_reused(server, capsys):
    design({"a": {"simulated": {"accuracy": 0}}})
    dcf.run_study("trial.yaml", out="old")
    design({"a": {"simulated": {"accuracy": 1}}})
    assert (
        dcf.analyze(dcf.run_study("trial.yaml", out="new", reuse="old")).conditions["a"].score == 1
    )
    assert "only providers' replies are reused" in capsys.readouterr().err
    design({"a": {}}, [0], {"scorer": "judge", "judge": DIRECT})
    dcf.run_study("trial.yaml", out="stand-in")
    write("model.py", "def reply(messages): return 'What follows 0? 1'")
    assert play(server, "judged", "stand-in", model="sim/noisy", price=())[1] == 1
    play(server, "python", model="python:model.py:reply")
    again, sent = play(server, "again", "python", model="python:model.py:reply")
    assert (sent, again.spent.calls, again.spent.reused_calls) == (0, 1, 1)


def test_reused_calls_count_at_todays_price_and_another_snapshot_is_named(server):
    design({"plain": {}})
    play(server, "old", price="10,20")
    server.script = lambda seen: Say("1", served="served-2")
    design({"plain": {}, "twin": {}}, contrasts=[{"compare": "twin - plain", "metric": "usd"}])
    new, _ = play(server, "new", "old")
    assert new.contrasts[0].estimate == 0
    (warning,) = (text for text in new.warnings if "served-" in text)
    assert "reused replies came from served-1, and the new ones from served-2" in warning
    newer, _ = play(server, "newer", "new", price="3,6")
    assert newer.conditions["plain"].usage.usd == pytest.approx(4 * 3 * 780e-6)
    assert (
        dcf.analyze("newer", price="1,2").conditions["plain"].usage == new.conditions["plain"].usage
    )


@pytest.mark.slow
def test_a_reply_under_another_context_length_is_not_reused(server):
    design({"plain": {}}, [0])
    options = {"model": MODELS["ollama"]}
    play(server, "old", **options)
    assert play(server, "same", "old", **options)[1] == 0
    assert play(server, "longer", "old", overrides={"sampling.num_ctx": 50_000}, **options)[1] == 1


@pytest.mark.slow
@pytest.mark.parametrize("share", [False, True])
def test_an_edited_agent_shows_its_new_behaviour(server, share):
    server.script = lambda seen: Say(str(seen.number))
    design({"mine": agent("print(ask())")}, [0], share=share)
    assert play(server, "old")[0].conditions["mine"].score == 1
    design({"mine": agent("print(ask() + ask() + ask(question + '!'))")}, [0], share=share)
    new, sent = play(server, "new", "old")
    assert (sent, lines("new/trajectories.jsonl")[0]["answer"]) == (2, "123")
    assert new.conditions["mine"].usage.calls == 3
    design({"mine": agent("print(ask())", max_tokens=5)}, [0], share=share)
    assert play(server, "limited", "old")[1] == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda rows: [row.replace("Sample", "sample") for row in rows],
        lambda rows: rows[:-1],
        lambda rows: [row for row in rows if "What follows 2" not in row],
    ],
    ids=["edited", "a call lost", "a text lost"],
)
def test_a_damaged_run_is_refused_before_any_call(server, damage):
    design({"plain": {"instruction": "A text that is long enough to be stored by itself."}})
    play(server, "old")
    journal = Path("old/journal.jsonl")
    journal.write_text("".join(damage(journal.read_text().splitlines(keepends=True))))
    done = cli("run-study", "trial.yaml", *flags(server), "--out=new", "--reuse=old", status=2)
    assert done.stderr.startswith("--reuse old: ")
    assert "dcf repair old" in done.stderr
    assert (len(server.seen), Path("new").exists()) == (4, False)


def test_a_changed_protocol_is_offered_reuse_and_the_old_run_is_never_the_new(server):
    design({"plain": {}})
    play(server, "old")
    design()
    command = ["run-study", "trial.yaml", *flags(server)]
    assert "Add --reuse old to the new run" in cli(*command, "--out=old", status=2).stderr
    assert "--reuse" not in cli(*command, "--out=old", "--seed=2", status=2).stderr
    for out in ("old", "old/within"):
        assert "another --out" in cli(*command, "--out", out, "--reuse=old", status=2).stderr
    assert "does not exist" in cli(*command, "--reuse=olf", status=2).stderr
    assert "4 more calls" in flat(cli(*command, "--out=new", "--reuse=old").stdout)


@pytest.mark.parametrize("share", [False, True])
@pytest.mark.slow
def test_a_dry_run_says_what_is_left_to_pay(server, share):
    design({"plain": {}, "vote": VOTE}, share=share)
    play(server, "old")
    design(TWO | {"vote": {"stages": [{"vote": 5}]}}, range(5), share=share)
    command = ["run-study", "trial.yaml", *flags(server), "--reuse=old", "--dry-run"]
    (dry,) = cli_json(*command, "--max-calls=25")["dry_runs"]
    assert "Left to pay" in cli(*command).stdout
    new, sent = play(server, "new", "old")
    assert dry["reused_calls"] == new.spent.reused_calls
    (warning,) = dry["warnings"]
    assert "other units or with other looks: plain, vote." in warning
    assert dry["left_to_pay"]["typical"]["calls"] == sent
    assert dry["forecasts"]["typical"]["calls"] == new.as_if_paid.calls


def test_a_dry_run_expects_an_unchanged_agent_or_stage_to_ask_as_before(server):
    own = {"mine": agent("ask()\nprint(ask())"), "staged": {"stages": ["again"]}}
    write(
        "again.py",
        "async def again(context, draft):\n"
        "    return await context.ask(messages='What follows 7?', role='aside') and draft",
    )
    design(own, [0], extensions={"again": "again.py:again"})
    play(server, "old")

    def left():
        command = ["run-study", "trial.yaml", *flags(server), "--reuse=old", "--dry-run"]
        (dry,) = cli_json(*command)["dry_runs"]
        return dry["reused_calls"], [each["calls"] for each in dry["left_to_pay"].values()]

    assert left() == (4, [0, 0, 0])
    agent("print(ask())")
    assert left() == (2, [0, 1, 50])


@pytest.mark.slow
def test_a_sweep_reuses_a_sweep(server):
    design({"plain": {}})
    command = ["sweep", "trial.yaml", *flags(server), "--vary", "sampling.temperature=0,1"]
    cli(*command, "--out=old")
    design()
    command += ["--out=new", "--reuse=old", "--max-calls=16"]
    assert cli_json(*command, "--dry-run")["total"]["typical"]["calls"] == 16
    assert "Left to pay: 2 runs" in cli(*command, "--dry-run").stdout
    assert "Warning" not in cli(*command).stderr
    assert [each.spent.reused_calls for each in map(dcf.analyze, Path("new").glob("t*"))] == [4, 4]


@pytest.mark.parametrize(
    ("file", "run"),
    [
        ("full-featured/study.yaml", "full-featured/run"),
        ("agent/trial.yaml", "agent/run"),
        *((f"items/{name}.yaml", f"items/{name}") for name in ("judge", "function", "agent")),
    ],
)
@pytest.mark.slow
def test_runs_of_old_releases_are_reused(server, file, run):
    shutil.copytree(ROOT / "tests/stored", ".", dirs_exist_ok=True)
    manifest = Path(run, "manifest.json")
    manifest.write_text(re.sub(r"http://127.0.0.1:\d+", server.url, manifest.read_text()))
    if run == "items/agent":  # A new run refuses this target, which is no number.
        write("items/items.jsonl", Path("items/items.jsonl").read_text().replace("12:30", "30"))
    server.script = lambda seen: Say("1")
    options = {"api_base": server.url, "allow_code": True}
    new = dcf.analyze(dcf.run_study(file, DIRECT, out="new", reuse=run, **options))
    assert new.spent.reused_calls == dcf.analyze(run).spent.calls > 0
    assert len(server.seen) == dcf.analyze(run).unfinished
    cli("verify", "new")
