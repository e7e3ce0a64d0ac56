"""Files that a condition adds or removes, whether they reach the model, and the presets."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, cli, flat, write
from loopback import DIRECT, Say
from repositories import RULE, SKILL, SKILL_PATH, commit, git
from workspace_studies import ASKS, SOLVES, coding, put, replies, run, scores, shell

import dcf
from dcf.analysis.inference.sample import item_sample
from dcf.analysis.inference.uncertainty import uncertainty_of
from dcf.analysis.results import FileChain, Link
from dcf.analysis.traffic.files import diagnosis

FILE = f"{SKILL_PATH}/SKILL.md"
NEUTRAL = SKILL.partition(RULE)[0] + "There is nothing more to this skill, so carry on.\n"
ARMS = {
    "without": {"remove_files": SKILL_PATH},
    "listed": {"add_files": {SKILL_PATH: "variants/listed"}},
    "with": {"add_files": {SKILL_PATH: "variants/tidy"}},
}
AGENT = f"""{ASKS}
import pathlib
skill, task = pathlib.Path({FILE!r}), sys.stdin.read()
text = skill.read_text() if skill.exists() else ""
said = ask(task + ("\\nSkills:\\n- tidy" if text else ""))
if said == "load":
    said = ask(json.dumps(dict(task=task, result=text)))
pathlib.Path("answer.txt").write_text(said + "\\n")
"""
READS = f"['other.md', *glob.glob({FILE!r})]"


def variants():
    put({"variants/tidy/SKILL.md": SKILL, "variants/listed/SKILL.md": NEUTRAL})


def skill_study(server, loads, count=4, loaded="right", arms=ARMS, **settings):
    """The model loads the skill on the first `loads` tasks, and is right without it."""
    variants()
    write("agent.py", AGENT)

    def script(seen):
        text = seen.turns[0]["content"]
        if "Skills:" in text and int(text.split()[1].rstrip(".")) <= loads:
            return Say("load")
        return Say(loaded if RULE in text else "right")

    server.script = script
    agent = {"command": [sys.executable, "-S", "agent.py"]}
    contrasts = [f"with - {name}" for name in arms if name != "with"]
    file = coding(
        arms, count, defaults={"agent": agent}, share=True, contrasts=contrasts, **settings
    )
    return dcf.analyze(run(file, DIRECT, api_base=server.url, price="1,1"))


def counts(study):
    rates = {name: each.files[FILE] for name, each in study.conditions.items()}
    return {name: (each.listed.count, each.delivered.count) for name, each in rates.items()}


@pytest.mark.slow
def test_listing_and_delivery_are_counted_exactly_and_lead_to_their_episodes(server):
    study = skill_study(server, loads=3)
    assert counts(study) == {"without": (0, 0), "listed": (4, 3), "with": (4, 3)}
    assert (study.contrasts[1].parting.parted, len(server.seen)) == (3, 4 + 4 + 2 * 3)
    assert not study.gate_blockers
    first = flat(cli("analyze", "run").stdout).partition("Primary contrast")[0]
    assert "tidy is not shown to help or to harm on new tasks like these" in first
    assert "An episode takes 1,295 tokens (+555 tokens), $0.00129 (+$0.000555) and" in first
    assert "tidy was loaded in 3 of 4 episodes under with, and 0 of 4 under without" in first
    shown = cli("show", "run", "--failed", "tidy:delivered").stdout
    assert "t4" in shown and "t3" not in shown
    cli("verify", "run")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loads", "loaded", "link", "words"),
    [
        (0, "right", "delivered", "tidy was never loaded"),
        (20, "right", "score", "no effect was detected"),
        (20, "wrong", "score", "does harm"),
    ],
)
def test_the_link_that_failed_is_named(server, loads, loaded, link, words):
    study = skill_study(server, loads, 24, loaded, margin=0.3)
    (chain,) = study.file_chains
    assert (chain.failed_link, chain.control) == (link, "listed") and words in chain.statement
    is_equivalent = bool(loads) and loaded == "right"
    assert [each.verdict == "equivalent" for each in study.contrasts] == [is_equivalent] * 2
    for source in "run", write("e.csv", cli("export", "run").stdout):
        cli("analyze", source, "--require", "not-worse", status=int(not is_equivalent))


@pytest.mark.parametrize("loading", [0.5, 0.9])
@pytest.mark.parametrize(("factor", "words"), [(1, "no effect was detected"), (0.4, "does harm")])
def test_the_right_fault_is_named_in_nine_of_ten_noisy_studies(loading, factor, words):
    def link(values, weights):
        sample = item_sample("ab", {"score": values * 1.0}, (0, 1))
        found = uncertainty_of(sample, "score", weights).estimate(0.05)
        return Link(count=int(values[:, 1].sum()), of=len(values), **dict(found)), sample

    named = 0
    for seed in range(100):
        dice = np.random.default_rng(seed)
        is_loaded, ease = dice.random(100) < loading, dice.uniform(0.3, 0.9, (100, 1))
        delivered, _ = link(np.c_[is_loaded, is_loaded], {"b": 1})
        passed = dice.random((100, 2)) < ease * [1, factor]
        score, sample = link(passed[is_loaded], {"a": -1, "b": 1})
        names = {"path": FILE, "skill": "tidy", "condition": "b", "control": "a"}
        chain = FileChain(**names, listed=None, delivered=delivered, score=score)
        named += words in diagnosis(chain, score.calibrated, sample)[1]
    assert named >= 90


@pytest.mark.slow
def test_text_that_reaches_a_control_meets_no_gate(server):
    arms = {name: ARMS[name] for name in ("without", "with")}
    study = skill_study(server, 4, arms=arms, task={"prompt": f"{{{{ ask }}}} {RULE}"}, margin=0.99)
    assert [each.code for each in study.notices if each.level == "blocker"] == ["file-leaked"]
    assert not study.contrasts[0].not_worse


@pytest.mark.slow
@pytest.mark.parametrize(
    ("other", "listed", "blockers"),
    [
        (SKILL.partition("Keep")[0].replace("write any function", "deploy it"), 0, []),
        ("- `tidy`: runs the linter", 0, []),
        (SKILL.partition(RULE)[0] + "An earlier wording of the rules.", 2, ["file-leaked"]),
    ],
)
def test_other_text_in_a_workspace_is_not_taken_for_the_skill(server, other, listed, blockers):
    put({f"tasks/t{number}/start/other.md": other for number in (1, 2)})
    variants()
    write("agent.py", f"{ASKS}\nimport glob\nask(''.join(open(f).read() for f in {READS}))")
    server.script = lambda seen: Say("Done.")
    arms = {name: ARMS[name] for name in ("without", "with")}
    file = coding(arms, 2, defaults={"agent": {"command": [sys.executable, "-S", "agent.py"]}})
    study = dcf.analyze(run(file, DIRECT, api_base=server.url, price="1,1"))
    assert counts(study) == {"without": (listed, 0), "with": (2, 2)}
    assert [each.code for each in study.notices if "file" in each.code] == blockers


def test_varied_files_are_in_no_status_history_diff_check_or_other_condition():
    variants()
    looks = (
        "git status -s; git log --format=%H; git cat-file --batch-all-objects --batch | grep -ac "
        f"'{RULE}'; cat {FILE} $DCF_STUDY/variants/*/SKILL.md | grep -c '{RULE}'; ls {SKILL_PATH}; "
        f"echo more >> {FILE}; {SOLVES}"
    )
    check = ["sh", "-c", f"test -f {SKILL_PATH}/old.txt && ! grep more {FILE} && sh test.sh"]
    file = coding(ARMS | {"plain": {}}, 1, {"check": check}, defaults=shell(looks))
    start = "tasks/t1/start"
    commit("Begin", {}, start)
    commit("Add a skill", {FILE: SKILL, f"{SKILL_PATH}/old.txt": ""}, start)
    git("tag", "-am", "First", "v1", repo=start)
    assert set(scores(run(file, concurrency=1)).values()) == {1}
    said = sorted(reply.text.splitlines() for reply in replies("agent"))
    assert len({tuple(each[:2]) for each in said}) == 1  # The same two commits.
    assert [each[2:] for each in said] == [
        ["0", "0"],
        ["0", "0", "SKILL.md"],
        ["0", "1", "SKILL.md"],
        ["0", "1", "SKILL.md", "old.txt"],
    ]
    assert {name for reply in replies("agent") for name in reply.agent.change.files} - {
        ".git/index"
    } == {"answer.txt"}


def test_an_added_file_is_hashed_and_a_bad_one_is_named():
    variants()
    file = coding(ARMS, 1, defaults=shell(SOLVES))
    run(file)
    put({"variants/tidy/.hidden": "more"})
    with pytest.raises(dcf.InputError, match=r"\.hidden"):
        run(file)
    for files, words in ({"a": "absent"}, "does not exist"), ({"../a": "variants"}, "inside the"):
        file = coding({"with": {"add_files": files}}, 1, defaults=shell(SOLVES))
        assert words in flat(cli("validate", file, status=2).stderr)


CLAUDE = f"""#!{sys.executable} -S
import json, os, subprocess, sys, urllib.request
def ask(turns):
    tools = [dict(type="function", function=dict(name=name)) for name in ("Bash", "Unused")]
    body = json.dumps(dict(model="m", messages=turns, tools=tools)).encode()
    headers = dict(Authorization="Bearer " + os.environ["OPENAI_API_KEY"])
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply = json.load(urllib.request.urlopen(urllib.request.Request(url, body, headers)))
    return reply["choices"][0]["message"]
turns = [dict(role="user", content=sys.stdin.read() + " ".join(sys.argv[-1:]))]
while (said := ask(turns)).get("tool_calls"):
    call, result = said["tool_calls"][0], "This needs approval."
    if "--allowedTools" in sys.argv:
        result = subprocess.getoutput(json.loads(call["function"]["arguments"])["command"])
    turns += [said, dict(role="tool", tool_call_id=call["id"], content=result)]
"""


@pytest.mark.slow
def test_an_agent_that_is_missing_or_denied_its_shell_is_named_before_any_call(server, monkeypatch):
    variants()
    server.script = lambda seen: (
        Say("Done.") if seen.replies_so_far else Say(calls=[("Bash", {"command": SOLVES})])
    )

    def play(agent, out, status):
        arms = {"without": {}, "with": {"add_files": {"skills/tidy": "variants/tidy"}}}
        file = coding(arms, 1, defaults={"agent": agent})
        flags = ["--model", DIRECT, "--api-base", server.url, "--allow-code", "--out", out]
        return cli("run-study", file, *flags, status=status)

    monkeypatch.setenv("PATH", os.pathsep.join([str(Path("bin").absolute()), "/usr/bin", "/bin"]))
    assert "npm install -g @anthropic-ai" in play({"preset": "claude-code"}, "a", 2).stderr
    assert "claude-code" in play({"preset": "claude"}, "a", 2).stderr
    put({"bin/claude": CLAUDE})
    Path("bin/claude").chmod(0o755)
    assert "denied its tool Bash" in play({"command": "claude -p"}, "b", 1).stderr
    assert not server.seen
    done = play({"preset": "claude-code", "args": "--more"}, "run", 0)
    assert "looks for .claude/skills/NAME/SKILL.md" in flat(done.stderr)
    assert scores() == {"without": 1, "with": 1} and "--more" in json.dumps(server.seen[0].body)
    assert "Rates under with: invocation of Bash 1 of 1." in done.stdout
    assert "Unused" not in done.stdout + cli("analyze", "run").stdout


@pytest.mark.slow
def test_the_example_of_an_mcp_server_adds_a_server_that_answers(monkeypatch):
    shutil.copytree(ROOT / "examples/mcp-server", "example")
    monkeypatch.chdir("example")
    cli("init", "--workspace", "tasks.yaml")
    (server,) = json.loads(Path("mcp.json").read_text())["mcpServers"].values()
    asks = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    script = f"echo '{asks}' | {sys.executable} {' '.join(server['args'])} | grep -c inputSchema"
    more = {"extends": "study.yaml", "defaults": {"agent": {"preset": None, "args": []}}}
    more["defaults"]["agent"]["command"] = ["sh", "-c", f"{script}; true"]
    run(write("scripted.yaml", json.dumps({"format": 1, "name": "scripted"} | more)))
    assert {reply.text.strip() for reply in replies("agent")} == {"0", "1"}
