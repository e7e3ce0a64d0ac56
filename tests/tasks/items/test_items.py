"""A user's own items: from the file to the verdict."""

import json
from pathlib import Path

import pytest
from helpers import cli, cli_json, flat, protocol, run_on, study, write
from loopback import DIRECT, Say

import dcf
from dcf.run.stored.verify import verify_run
from dcf.store.folder import read_run

ITEMS = [
    {"id": f"q/{n}", "topic": "ab"[n % 2], "question": f"What follows {n}?", "answer": f"7,70{n}"}
    for n in range(10)
]
TASK = {"items": "items.jsonl", "prompt": "{{ question }}", "target": "answer", "scorer": "number"}
REVIEWED = {"direct": {}, "critique": {"review": True}}


def items_protocol(conditions=REVIEWED, items=ITEMS, settings=None, **task):
    write("items.jsonl", "\n".join(map(json.dumps, items)))
    forked = {"fork": conditions is REVIEWED}
    return protocol(conditions, task=TASK | task, **forked | (settings or {}))


def player(seen):
    """Drafts items 0 to 3 rightly. Its review mends 4, 5 and 6, and spoils 0."""
    if "to grade" in json.dumps(seen.body):
        return Say("Fine.\nScore: 1" if "is $7,70" in seen.turns[0]["content"] else "Score: 0")
    n = int(seen.turns[0]["content"].split("follows ")[1][0])
    right = 1 <= n <= 6 if seen.replies_so_far else n <= 3
    return Say(f"<think>Not 1.</think>It is ${7700 + n if right else n:,}.00.")


@pytest.fixture
def server(server):
    server.script = player
    return server


def test_a_review_mends_and_spoils_from_a_shared_draft(server):
    result = dcf.analyze(run_on(server, DIRECT, items_protocol(), price="1,1"))
    (contrast,), chain = result.contrasts, result.conditions["critique"].stages["review"]
    assert [c.score for c in result.conditions.values()] == pytest.approx([0.4, 0.6])
    assert (result.items, result.margin, len(server.seen)) == (10, None, 20)
    assert (chain.kept, chain.mended, chain.spoiled) == (6, 3, 1)
    assert (contrast.wins, contrast.losses, contrast.verdict) == (3, 1, "inconclusive")
    assert {k: group.estimate for k, group in contrast.by_field["topic"].items()} == {
        "a": 0.2,
        "b": 0.2,
    }
    first = server.seen[0].body
    assert [turn["role"] for turn in first["messages"]] == [
        "user"
    ] and "response_format" not in first
    assert first["messages"][0]["content"] in {item["question"] for item in ITEMS}
    assert verify_run(Path("run")).episodes == 20


def test_every_reader_works_on_a_run_that_stands_alone(server):
    run_on(server, DIRECT, items_protocol())
    Path("items.jsonl").unlink()
    assert "1 episodes" in cli("show", "run", "--outcome", "spoiled").stdout
    assert "Stage review (mended): 7704" in flat(cli("show", "run", "q/4").stdout)
    assert "[thinking]\nNot 1." in cli("show", "run", "q/4", "--transcript").stdout
    assert "for the machine" in cli("show", "run", "--regret", "forfeit", status=2).stderr
    assert list(dcf.decisions("run").outcome).count("mended") == 3
    write("episodes.csv", cli("export", "run").stdout)
    (again,) = cli_json("analyze", "episodes.csv")["studies"]
    assert again["contrasts"][0]["estimate"] == pytest.approx(0.2)
    manifest = Path("run/manifest.json")
    manifest.write_text(manifest.read_text().replace("7,700", "0"))
    assert "stored items" in cli("analyze", "run", status=2).stderr


def test_a_reply_with_no_answer_gets_the_lowest_score_and_may_still_be_mended(server):
    server.script = lambda seen: player(seen) if seen.replies_so_far else Say("Hard to say.")
    result = dcf.analyze(run_on(server, DIRECT, items_protocol(range=[-1, 1])))
    assert [c.score for c in result.conditions.values()] == pytest.approx([-1, 0.2])
    assert result.rates["no_answer"].reasons == {"direct": 10}


def test_a_judge_grades_each_answer_once_blind_and_apart(server):
    file = items_protocol(scorer="judge", judge={"model": "openai/judge", "rubric": "Be strict."})
    result = dcf.analyze(run_on(server, DIRECT, file, concurrency=8))
    judged = [json.dumps(seen.body) for seen in server.seen if seen.body["model"] == "judge"]
    assert len(judged) == result.judging.calls == 14
    assert not any(word in text for text in judged for word in ("critique", "Review your", "Not 1"))
    assert [(c.score, c.usage.calls) for c in result.conditions.values()] == [(0.4, 10), (0.6, 20)]
    assert result.spent.calls == len(server.seen)
    verify_run(Path("run"))


def test_a_judge_that_fails_is_never_a_wrong_answer(server):
    server.script = lambda seen: Say("Hm.") if "to grade" in str(seen.body) else player(seen)
    with pytest.raises(dcf.RunStopped, match="gave no score"):
        run_on(server, DIRECT, file := items_protocol(scorer="judge"))
    assert not read_run(Path("run")).trajectories
    server.script = player
    assert dcf.analyze(run_on(server, DIRECT, file)).conditions["direct"].score == 0.4
    verify_run(Path("run"))


SCORERS = """
    import time

    def by_name(reply, item):
        return item["answer"] in reply

    async def whole(submission):
        time.sleep(0.2)
        return 0.5 * (submission.target in submission.answer)

    def wild(submission):
        return 7

    def needy(one, two):
        return 1
    """


@pytest.mark.slow
def test_a_users_scorer_runs_off_the_loop_and_is_journalled(server):
    write("score.py", SCORERS)
    options = {"allow_code": True, "concurrency": 16}
    for name, score in (("by_name", 0.4), ("whole", 0.2)):
        folder = run_on(
            server, DIRECT, items_protocol(scorer=f"score.py:{name}"), out=name, **options
        )
        assert dcf.analyze(folder).conditions["direct"].score == pytest.approx(score)
    assert "run again" in flat(cli("verify", "by_name", "--allow-code").stdout)
    with pytest.raises(dcf.RunStopped, match="--timeout"):
        run_on(server, DIRECT, "trial.yaml", out="late", timeout=0.1, **options)
    with pytest.raises(dcf.RunStopped, match="returned 7"):
        run_on(server, DIRECT, items_protocol(scorer="score.py:wild"), **options)
    with pytest.raises(dcf.InputError, match="must be a function of one"):
        run_on(server, DIRECT, items_protocol(scorer="score.py:needy"), **options)


def changed(number, **fields):
    item = {key: value for key, value in (ITEMS[number] | fields).items() if value is not None}
    return {"items": [*ITEMS[:number], item, *ITEMS[number + 1 :]]}


def staged(stage):
    return {"conditions": {"only": {"stages": [stage]}}}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (changed(2, question=None), "items.jsonl:3: The template `task.prompt`"),
        (changed(2, question=" "), "items.jsonl:3: question is empty"),
        (changed(3, id="q/0"), "items.jsonl:4: the id 'q/0' is already on line 1"),
        (changed(4, answer="many"), "items.jsonl:5: in the target"),
        (changed(4, answer="1,25"), "decimal comma"),
        (changed(4, answer="(2)"), "could be negative"),
        (changed(5, answer=None), "items.jsonl:6: the target, answer, is null, empty or missing"),
        ({"target": "anwser"}, "Did you mean 'answer'"),
        ({"prompt": "{{ question }} {{ answer }}"}, "task.prompt: 'answer' is the target"),
        ({"prompt": "{{ item['answer'] }}"}, "items.jsonl:1"),
        ({"prompt": "{{ qestion }}"}, "Did you mean 'question'"),
        (staged({"review": {"instruction": "{{ answer }}?"}}), "`decision.answer`"),
        (staged({"vote": 3}) | {"scorer": "contains"}, "free texts never match"),
        ({"scorer": "nowhere.py:score"}, "task.scorer: nowhere.py: no such file"),
        ({"scorer": "judge", "conditions": {"a": {"model": DIRECT}}}, "cannot judge real"),
        ({"answer": "("}, "no regular expression"),
        ({"settings": {"margin": 2}}, "as large as the range"),
        ({"settings": {"environment": "pressure-rig"}}, "not both"),
    ],
)
def test_bad_input_is_refused_with_its_line(given, message):
    assert message in cli("run-study", items_protocol(**given), status=2).stderr
    assert not Path("runs").exists()


CLEAN = 'id,question,answer\n1,"Café, “x²”\n  = ?",1250\n2,Two?,2\n'


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        'ID;Question ;Answer\n1;"Café, “x²”\n  = ?";1250\n;;\n2;Two?;2;\n'.encode("utf-16"),
        f"Questions, June\n\n{CLEAN}".encode(),
    ],
    ids=range(3),
)
def test_a_saved_file_reads_as_the_clean_one(saved):
    from dcf.protocol.loader import load_protocol

    Path("items.csv").write_bytes(saved)
    items = load_protocol(protocol(task=TASK | {"items": "items.csv"})).materials.items
    assert [(i.id, i.fields["question"], i.target) for i in items] == [
        ("1", "Café, “x²”\n  = ?", "1250"),
        ("2", "Two?", "2"),
    ]


def test_a_sample_is_seeded_and_another_file_is_another_run():
    def drawn(out, **options):
        return set(dcf.episodes(dcf.run_study(items_protocol(sample=4), out=out, **options)).item)

    assert drawn("a") == drawn("b") != drawn("c", seed=2) and len(drawn("a")) == 4
    with pytest.raises(dcf.InputError, match="different run"):
        dcf.run_study(items_protocol(sample=5), out="a")


@pytest.mark.slow
def test_every_stage_plays_on_items_and_the_plants_are_found():
    many = [{"question": f"Q{n}", "level": n % 3, "answer": n} for n in range(300)]
    conditions = {
        "direct": {},
        "critique": {"stages": [{"review": {"when": "level > 0 and answer >= 0"}}]},
        "vote": {"stages": [{"vote": 5}]},
        "others": {"stages": ["plan", {"best_of": 2}, {"debate": 2}]},
    }
    planted = {
        "defaults": {"simulated": {"accuracy": 0.5, "mend": 0.6, "spoil": 0.1}},
        "fork": True,
    }
    result = study(items_protocol(conditions, many, planted, answer=r"Final:\s*(.+)$"))
    chain = result.conditions["critique"].stages["review"]
    assert result.conditions["direct"].score == pytest.approx(0.5, abs=0.08)
    assert (chain.ran, chain.mended, chain.spoiled) == pytest.approx((200, 60, 10), abs=14)
    assert [c.verdict for c in result.contrasts] == ["better"] * 3


def test_an_unfinished_pass_is_read_with_its_caveat():
    with pytest.raises(dcf.RunStopped):
        dcf.run_study(items_protocol(), out="run", max_calls=11, concurrency=1)
    early = dcf.analyze("run")
    assert (early.items, early.blocks) == (5, 0)
    assert "before the planned end" in " ".join(early.contrasts[0].caveats)


@pytest.mark.slow
@pytest.mark.parametrize(
    "rows", [None, "Question,Answer\nSky?,blue\nSnow?,white\n", "q,A,B,label\nx,1,2,A\ny,3,4,B\n"]
)
def test_init_writes_a_short_protocol_that_runs(rows):
    cli("init", "--task", *([write("mine.csv", rows)] if rows else []))
    assert len(Path("study.yaml").read_text().splitlines()) <= 15
    assert "calls" in cli("run-study", "study.yaml", "--dry-run").stdout
    assert (
        study("study.yaml", "sim/optimal", overrides={"simulated.accuracy": 1})
        .conditions["direct"]
        .score
        == 1
    )


def test_an_expression_meets_values_as_they_are_typed_and_a_field_may_have_any_name(server):
    server.script = lambda seen: Say("Yes")
    items = [{"task": "T", "prompt": "P", "level": "3", "answer": a} for a in ("Yes", "No")]
    when = "answer == 'Yes' and level == '3' and level > 2 and answer in ['YES']"
    conditions = {"only": {"review": {"when": when, "reviewer": "self"}}}
    file = items_protocol(
        conditions, items, prompt="{{ task }} {{ prompt }}", system="{{ task }}", scorer="choice"
    )
    assert dcf.analyze(run_on(server, DIRECT, file)).conditions["only"].stages["review"].ran == 2
    assert [turn["content"] for turn in server.seen[0].body["messages"]] == ["T", "T P"]
    assert "T P" in server.seen[1].turns[0]["content"]


@pytest.mark.parametrize("stage", [{"vote": 3}, {"best_of": 4}, {"debate": 2}], ids=str)
def test_the_dry_run_allows_for_judging_every_proposal(stage):
    file = items_protocol(**staged(stage), scorer="judge", answer="Final: (.*)")
    most = flat(cli("run-study", file, "--dry-run").stdout).split("round and token ")[1].split()[0]
    assert int(most) == 10 * (2 + {"vote": 3, "best_of": 5, "debate": 4}[next(iter(stage))])
