"""The manual's examples, run in order, in one folder for each page. An unknown fence fails.

- `sh` is run as written.
- `python` is run as written, or saved if it opens with `# NAME.py`. A later example must use that
  file. A stage or a scorer that no later example uses is put in a protocol, and run.
- `yaml` that opens with `# NAME.yaml` is saved, and run on a simulated model unless a later example
  names it. Other `yaml` is made into a whole protocol, and run against the loopback server. A
  stand-in takes the place of the agent's program, be it agent.py or Codex. The steps for GitHub are
  not run, but the flags that they give `gate.sh` get a dry run.
- `json` is a decision, and a model replies with it.
- `text` quotes what the last example printed.
- `console` needs a provider or an install. A `dcf` line with no `--model` is run. One with a model
  is pointed at the loopback server. It is a dry run, unless the page goes on to use its results.
  No other line is run, but its program must be known, and the extras, scripts and names of dcf's
  that it gives must exist.
"""

import json
import os
import random
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections import Counter
from contextlib import chdir
from pathlib import Path

import pytest
import yaml
from agent_studies import LIGHT_AGENT
from helpers import COMMAND, ROOT, cli, flat, protocol, write
from loopback import DIRECT, Say
from repositories import SKILL, SKILL_PATH, commit

import dcf

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(ROOT.glob("studies/**/*.md")),
    ROOT / "runs/recorded/README.md",
]
FENCES = {"sh", "python", "yaml", "json", "text", "console"}
PLAYED_ON_THE_SERVER = {
    ("docs/interventions.md", "links.yaml"): 60,
    ("docs/reuse.md", "study.yaml"): 3,
}
"""The protocols whose results their page goes on to use, and how many questions each gets."""
USES = {
    "class Doubt(": "{extensions: {doubt: 'own.py:Doubt'}, conditions: {only: {stages: [doubt]}}}",
    "def score(": "{task: {scorer: 'own.py:score'}}",
}
"""The settings that put to use the code that its page never does."""
AGENT_PROGRAMS = ("my-agent", "claude", "codex", "opencode", "mini")
TASK = {"items": "questions.jsonl", "prompt": "{{ question }}", "target": "answer"}
AGENT = f"""{LIGHT_AGENT}
turns = [{{"role": "user", "content": question}}]
tools = [{{"type": "function", "function": {{"name": "search"}}}}]
while True:
    said = post({{"messages": turns, "tools": tools}})[1]["choices"][0]["message"]
    if "tool_calls" not in said:
        break
    turns += [said, {{"role": "tool", "tool_call_id": "call_0", "content": "Found. " * 50}}]
print(said["content"])
"""


def blocks(page):
    """Each fenced block's language and text."""
    found = re.findall(r"(?ms)^ *(```+|~~~+)(.*?)\n(.*?)^ *\1", page.read_text(encoding="utf-8"))
    return [(language, text) for _, language, text in found]


def label(page):
    return str(page.relative_to(ROOT))


def links(page):
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    return [(page.parent / target if target else page, anchor) for target, anchor in found]


def assert_quoted(quotation, printed):
    """Each line is printed, in order. Spacing, wrapping and the text in between are free."""
    rest = flat(printed)
    for line in map(flat, quotation.splitlines()):
        found = re.search(rf"{re.escape(line)}(?!\d)", rest)
        assert found, f"{line!r} is not in:\n{printed}"
        rest = rest[found.end() :]


def ignores_what_it_finds():
    """A model that mostly searches when it can, and is right half of the time either way."""
    asked = Counter()

    def script(seen):
        request = json.dumps([seen.body["messages"], seen.body.get("tools")])
        forced = "tool_choice" in seen.body
        asked[request, forced] += 1
        dice = random.Random(f"{request} {asked[request, forced]}")
        if seen.body.get("tools") and len(seen.turns) == 1 and (forced or dice.random() < 0.9):
            return Say(calls=[("search", {"forced": forced})])
        return Say(dice.choice("12"))

    return script


def write_readers_files(questions):
    """The files that the examples take the reader to have."""
    rows = [{"question": f"Item {n}.", "answer": "1", "accepted": ["1"]} for n in range(questions)]
    write("questions.jsonl", "\n".join(map(json.dumps, rows)))
    write("agent.py", AGENT)
    write("study.yaml", yaml.safe_dump(whole_protocol({"defaults": {}})))
    write("tasks.jsonl", json.dumps({"id": "parser", "instruction": "Fix the crash."}))
    for folder in ("start/src", "hidden", "solution/src"):
        Path("tasks/parser", folder).mkdir(parents=True, exist_ok=True)
    write("tasks/parser/start/src/parser.py", "")
    write("tasks/parser/solution/src/parser.py", "Fixed.")
    test = "def test_fixed(): assert open('src/parser.py').read()"
    write("tasks/parser/hidden/test_parser.py", test)


def whole_protocol(fragment):
    if "format" in fragment:
        return fragment
    if "command" in fragment:
        fragment = {"agent": fragment}
    if "agent" in fragment:
        fragment = {"conditions": {"only": fragment}}
    usual = {
        "format": 1,
        "name": "fragment",
        "blocks": 1,
        "defaults": {"agent": {"command": ["python", "agent.py"]}},
        "conditions": {"only": {}},
    }
    return usual | fragment | {"task": TASK | {"scorer": "number"} | fragment.get("task", {})}


class Reader:
    """Follows one page's examples."""

    def __init__(self, page, server):
        self.page, self.server = page, server
        self.printed = ""
        self.later = ""
        """The text of the examples that are still to come."""

    def sh(self, text):
        self.start("bash", "-ec", text)

    def python(self, text):
        name = self.save(text, "py")
        if name and name in self.later:
            return
        uses = [settings for opening, settings in USES.items() if opening in text]
        if uses:
            write("own.py", text)
            self.play(yaml.safe_load(uses[0]))
        else:
            assert not name, f"No example uses {name}."
            self.start(sys.executable, "-c", text)

    def yaml(self, text):
        data = yaml.safe_load(text)
        if name := self.save(text, "yaml"):
            if name not in self.later:
                assert dcf.analyze(dcf.run_study(name, allow_code=True, blocks=2)).contrasts
        elif "steps" in data:
            (flags,) = re.findall(r"run: \./gate\.sh (.*)", text)
            gate = "examples/pull-request-gate/gate.yaml"
            self.dcf(["run-study", gate, "--allow-code", *shlex.split(flags)])
        else:
            self.play(data)

    def json(self, text):
        shown = json.loads(text)
        act = {"kind": "ACT", "action": shown["action"]}
        run = dcf.run_study("benchmark", lambda messages: text if len(messages) < 3 else act)
        assert list(dcf.decisions(run).kind) == [shown["kind"], "ACT"] * 18

    def text(self, text):
        assert_quoted(text, self.printed)

    def console(self, text):
        for line in text.replace("\\\n", "").splitlines():
            prompt, *words = shlex.split(line, comments=True)
            if prompt == ">>>":
                if imported := re.match(r">>> from (dcf\S+) import (\w+)", line):
                    module = ROOT / f"{imported[1].replace('.', '/')}.py"
                    assert re.search(rf"(?m)^{imported[2]} =", module.read_text())
                continue
            assert prompt == "$", line
            if words[:1] == ["dcf"]:
                self.dcf(words[1:])
            elif words:
                check_other_program(*words)

    def dcf(self, words):
        if "--repo" in words:
            commit("Begin", {"maths.py": "", f"{SKILL_PATH}/SKILL.md": SKILL}, ".")
            test = "import maths\ndef test_it(): assert maths.ANSWER"
            commit("Give maths its ANSWER", {"maths.py": "ANSWER = 1", "test_it.py": test}, ".")
        if "--model" in words:
            if "--api-base" in words:
                at = words.index("--api-base")
                del words[at : at + 2]
            words += ["--api-base", self.server.url]
            if questions := PLAYED_ON_THE_SERVER.get((label(self.page), words[1])):
                write_readers_files(questions)
            elif "--dry-run" not in words:
                words.append("--dry-run")
        expanded = []
        for word in words:
            expanded += sorted(Path().glob(word)) if "*" in word else [word]
        self.printed = cli(*expanded).stdout

    def save(self, text, suffix):
        if named := re.match(rf"# (\S+\.{suffix})\n", text):
            return write(named[1], text)
        return None

    def start(self, *command):
        done = subprocess.run(command, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, f"{command[-1]}\n{done.stderr}"
        self.printed = done.stdout

    def play(self, fragment):
        """Run part of a protocol in a folder of its own, with the page's code beside it."""
        shutil.rmtree("fragment", ignore_errors=True)
        Path("fragment").mkdir()
        for file in Path().glob("*.py"):
            shutil.copy(file, "fragment")
        with chdir("fragment"):
            write_readers_files(2)
            data = whole_protocol(fragment)
            before = len(self.server.seen)
            options = {"api_base": self.server.url, "allow_code": True}
            study = dcf.analyze(dcf.run_study(protocol(**data), DIRECT, **options))
        assert len(self.server.seen) > before
        blockers = {notice.code for notice in study.notices if notice.level == "blocker"}
        assert blockers <= {"all-lowest"} and not study.rates["agent_failures"].count


def check_other_program(program, *arguments):
    if program == "pip":
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        for extra in re.findall(r"^\.\[(\w+)\]$", arguments[-1]):
            assert extra in project["optional-dependencies"]
    elif program == "python3":
        script, job = arguments
        assert f'"{job}": (' in (ROOT / script).read_text()
    elif program == "inspect":
        task = arguments[1].removeprefix("dcf/")
        assert f"def {task}(" in (ROOT / "dcf/adapters/inspect_task.py").read_text()
    else:
        assert program in ("export", ".", "python", "ollama") or (ROOT / program).is_file()


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=label)
def test_examples_run_and_print_what_is_quoted(page, server, monkeypatch, tmp_path_factory):
    programs = tmp_path_factory.mktemp("bin")
    for name in AGENT_PROGRAMS:
        (programs / name).write_text(f"#!{sys.executable}\n{AGENT}")
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{Path(COMMAND).parent}", prepend=os.pathsep)
    shutil.copytree(ROOT / "examples", "examples")
    Path("runs").mkdir()
    Path("runs/recorded").symlink_to(ROOT / "runs/recorded")
    server.script = ignores_what_it_finds()
    reader, examples = Reader(page, server), blocks(page)
    for number, (language, text) in enumerate(examples, 1):
        reader.later = "".join(text for _, text in examples[number:])
        getattr(reader, language)(text)


def test_every_fence_is_of_a_kind_that_is_run():
    for page in PAGES:
        assert {language for language, _ in blocks(page)} <= FENCES, page


def test_links_lead_somewhere():
    for page in PAGES:
        for linked, anchor in links(page):
            assert linked.exists(), (page, linked)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", linked.read_text(encoding="utf-8"))
                anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in anchors, (page, linked)


def test_the_readme_leads_to_every_page_of_the_manual():
    assert set(ROOT.glob("docs/**/*.md")) <= {linked for linked, _ in links(ROOT / "README.md")}


def test_the_reference_has_the_fields_that_the_code_has():
    made = runpy.run_path(ROOT / "docs/make_reference.py")
    assert made["page"]() == made["PAGE"].read_text(encoding="utf-8"), "Run docs/make_reference.py."
