"""Users' own aids, tools, agents and models, and the Python API."""

import asyncio
import functools
import shutil
import time
from pathlib import Path

import pytest
from helpers import ROOT, cli, figures, protocol, run_on, small_rig, study, write
from loopback import MODELS, Say, decision, player

import dcf
from dcf.run.stored.verify import verify_run
from dcf.store.folder import read_run

ACT = decision("ACT", action="BYPASS")

CODE = """
    import pathlib, random
    import dcf

    pathlib.Path("ran").touch()

    class Lucky(dcf.Aid):
        async def show(self, view, provisional):
            view.configuration.payoffs["BYPASS"]["W0"] = 1000
            return f"{sorted(vars(view))} {random.random()}" if view.tests else ""

    class Echo(dcf.Tool):
        description = "repeats your query."
        needs = ("query",)

        def use(self, view, decision):
            return decision.other["query"].upper()

    class Broken(dcf.Aid):
        def show(self, view, provisional):
            return 1 / 0

    def agent(messages):
        return {"kind": "ACT", "action": "BYPASS"}
    """


def extended(condition, **extensions):
    write("mine.py", CODE)
    named = {name: f"mine.py:{made}" for name, made in extensions.items()}
    return protocol({"only": condition}, environment=small_rig(), extensions=named)


@pytest.mark.slow
def test_the_worked_example_runs_and_is_short():
    shutil.copytree(ROOT / "examples/own-aid", "example")
    assert len(Path("example/study.yaml").read_text().splitlines()) < 30
    assert len(Path("example/aids.py").read_text().splitlines()) < 25
    result = study("example/study.yaml", allow_code=True, blocks=2)
    assert (result.rates["delivery"].count, result.rates["delivery"].of) == (40, 40)


@pytest.mark.slow
def test_code_runs_only_when_allowed_and_never_for_reading():
    file = extended({"review": {"aids": ["lucky"]}}, lucky="Lucky")
    assert "--allow-code" in cli("run-study", file, status=2).stderr
    cli("validate", file)
    assert not Path("ran").exists()
    cli("run-study", file, "--allow-code", "--out", "run")
    Path("ran").unlink()
    for reader in ("analyze", "show", "report", "export", "verify"):
        cli(reader, "run")
    assert not Path("ran").exists()


def test_an_aid_gets_a_copy_of_the_public_view_and_its_text_is_journalled():
    file = extended({"review": {"aids": ["lucky"]}}, lucky="Lucky")
    with pytest.raises(dcf.RunStopped):
        dcf.run_study(file, "sim/optimal", allow_code=True, out="run", max_calls=9)
    result = study(file, "sim/optimal", allow_code=True, out="run")
    assert result.conditions["only"].score == pytest.approx(51.35)
    assert result.rates["delivery"].reasons == {"lucky was empty": 3}
    assert result.spent.calls == 12
    shown = read_run(Path("run")).trajectories[0].steps[1].review.shown["lucky"]
    assert shown.startswith("['configuration', 'history', 'machine'] 0.")


def test_changed_source_is_another_run():
    file = extended({"review": {"aids": ["lucky"]}}, lucky="Lucky")
    first = study(file, allow_code=True, out="run")
    write("mine.py", CODE + "# Changed.\n")
    with pytest.raises(dcf.InputError, match="the source of lucky"):
        dcf.run_study(file, allow_code=True, out="run")
    assert study(file, allow_code=True, out="other").run_hash != first.run_hash


@pytest.mark.parametrize("replies", ["json", "tools"])
def test_a_users_tool_is_offered_and_answered(server, replies):
    use = (
        Say(calls=[("ECHO", {"query": "hello"})])
        if replies == "tools"
        else Say(decision("echo", query="hello"))
    )
    server.first(use)
    file = extended({"tools": ["echo"]}, echo="Echo")
    result = dcf.analyze(run_on(server, file=file, allow_code=True, overrides={"replies": replies}))
    assert "ECHO: repeats your query." in server.seen[0].body["messages"][0]["content"]
    assert server.seen[1].turns[-1]["content"].startswith("HELLO\n")
    assert result.conditions["only"].diagnostics.chains["echo"].reached == 1


def test_faulty_extensions_are_named():
    with pytest.raises(dcf.RunStopped, match=r"ZeroDivisionError.*mine\.py:\d+"):
        dcf.run_study(extended({"review": {"aids": ["bad"]}}, bad="Broken"), allow_code=True)
    with pytest.raises(dcf.InputError, match=r"subclass of dcf\.Tool"):
        dcf.run_study(extended({"tools": ["bad"]}, bad="Broken"), allow_code=True)


def test_an_agent_named_on_the_command_line():
    write("mine.py", CODE)
    flags = ["run-study", "benchmark", "--model", "python:mine.py:agent", "--out", "run"]
    assert "--allow-code" in cli(*flags, status=2).stderr
    assert "26.68" in cli(*flags, "--allow-code").stdout
    write("mine.py", CODE + "# Changed.\n")
    assert "the source of python:mine.py:agent" in cli(*flags, "--allow-code", status=2).stderr


def test_plain_and_async_agents_inside_a_running_loop():
    async def notebook():
        loop = asyncio.get_running_loop()

        async def bound(messages):
            assert asyncio.get_running_loop() is loop
            return {"role": "assistant", "content": ACT}

        async def free(messages):
            return ACT

        return [
            dcf.run_study("benchmark", lambda messages: ACT, out="plain"),
            dcf.run_study("benchmark", free),
            await dcf.run_study_async("benchmark", bound),
        ]

    folders = asyncio.run(notebook())
    assert (
        figures(folders[0])["rates"] == figures(folders[1])["rates"] == figures(folders[2])["rates"]
    )
    for folder in folders:
        episodes = dcf.episodes(folder)
        assert (episodes.weight * episodes.utility).sum() == pytest.approx(26.683333)
        assert list(dcf.decisions(folder).kind.unique()) == ["ACT"]


def test_an_agents_exception_is_never_scored():
    calls = []

    def flaky(messages):
        calls.append(1)
        if len(calls) == 5:
            raise ConnectionError("down")
        return ACT

    with pytest.raises(dcf.RunStopped, match="ConnectionError: down"):
        dcf.run_study("benchmark", flaky, out="run")
    assert study("benchmark", flaky, out="run").rates["invalid_replies"].count == 0
    assert len(calls) == 19


@pytest.mark.slow
def test_each_condition_has_its_own_model_settings_and_bill(server):
    server.script = lambda seen: player(seen) if seen.dialect != "anthropic" else Say("Keep it.")
    conditions = {
        "alone": {"sampling": {"temperature": 0.25}},
        "local": {"model": MODELS["ollama"]},
        "advised": {"review": {"reviewer": MODELS["anthropic"]}},
    }
    bases = [
        server.url,
        *(f"{MODELS[dialect]}={server.url}" for dialect in ("ollama", "anthropic")),
    ]
    result = dcf.analyze(
        run_on(server, "openai", file=protocol(conditions, environment=small_rig()), api_base=bases)
    )
    alone, local, advised = result.conditions.values()
    assert sum(seen.body.get("temperature") == 0.25 for seen in server.seen) == alone.usage.calls
    assert sum(seen.dialect == "ollama" for seen in server.seen) == local.usage.calls
    assert local.usage.usd is None and advised.usage.usd > alone.usage.usd > 0
    advice = advised.diagnostics.chains["advice"]
    assert (
        advice.reached == advice.offered == sum(seen.dialect == "anthropic" for seen in server.seen)
    )
    assert advised.diagnostics.rates["invalid_replies"].of == 2 * advice.offered


def test_a_misspelt_option_is_an_error():
    with pytest.raises(TypeError, match="max_cots"):
        dcf.run_study("benchmark", max_cots=1)


def test_one_callable_never_inherits_anothers_replies():
    def always(action):
        return lambda messages: decision("ACT", action=action)

    assert figures(dcf.run_study("benchmark", always("BYPASS"))) != figures(
        dcf.run_study("benchmark", always("PULSE"))
    )
    dcf.run_study("benchmark", always("BYPASS"), out="run")
    with pytest.raises(dcf.InputError, match="the source of"):
        dcf.run_study("benchmark", always("PULSE"), out="run")


def test_a_stuck_agent_stops_the_run():
    with pytest.raises(dcf.RunStopped, match="--timeout"):
        dcf.run_study("benchmark", lambda messages: time.sleep(5), timeout=0.1)


def test_mending_a_crashed_aid_keeps_the_paid_replies():
    file = extended({"review": {"aids": ["bad"]}}, bad="Broken")
    options = {"allow_code": True, "out": "run"}
    with pytest.raises(dcf.RunStopped, match="It was given Decision"):
        dcf.run_study(file, **options)
    paid = read_run(Path("run")).journal.calls
    write("mine.py", CODE.replace("1 / 0", "'Mended.'"))
    with pytest.raises(dcf.InputError, match="--allow-deviations"):
        dcf.run_study(file, **options)
    (deviation,) = study(file, **options, allow_deviations=True).deviations
    assert "the source of bad changed" in deviation
    assert paid and all(read_run(Path("run")).journal.calls[p] == paid[p] for p in paid)
    assert verify_run(Path("run")).episodes == 3


def test_a_stuck_aid_stops_the_run():
    file = extended({"review": {"aids": ["bad"]}}, bad="Broken")
    write("mine.py", CODE.replace("1 / 0", "__import__('time').sleep(5)"))
    with pytest.raises(dcf.RunStopped, match="--timeout"):
        dcf.run_study(file, allow_code=True, timeout=0.1)


def test_twin_files_keep_their_own_folders_and_neighbours():
    for name in ("left", "right"):
        Path(name).mkdir()
        write(f"{name}/near.py", f"NAME = '{name}'")
        write(
            f"{name}/aid.py",
            """
            import dcf, near, pathlib
            class Here(dcf.Aid):
                def show(self, view, provisional):
                    return f"{near.NAME} {pathlib.Path(__file__).parent.name}"
            """,
        )
    extensions = {name: f"{name}/aid.py:Here" for name in ("left", "right")}
    file = protocol({"only": {"review": {"aids": list(extensions)}}}, extensions=extensions)
    (step, *_) = read_run(dcf.run_study(file, allow_code=True)).trajectories[0].steps
    assert step.review.shown == {"left": "left left", "right": "right right"}


def test_a_conditions_agent_is_found_beside_its_protocol():
    Path("study").mkdir()
    file = Path(protocol({"only": {"model": "python:mine.py:agent"}})).rename("study/trial.yaml")
    write("mine.py", CODE)
    assert "study/mine.py" in cli("run-study", file, "--allow-code", status=2).stderr
    write("study/mine.py", CODE.replace('"action": "BYPASS"', '"action": "PULSE"'))
    assert not cli("run-study", file, "--allow-code", "--out", "beside").stderr
    assert set(dcf.episodes("beside").action) == {"PULSE"}


def closure(n):
    calls, log = 0, []

    def agent(messages):
        nonlocal calls
        calls += 1
        log.append(n)
        return ACT

    return agent


class Instance:
    def __init__(self, n):
        self.settings, self.calls = {"n": n}, 0

    def __call__(self, messages):
        self.calls += 1
        return ACT


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        closure,
        Instance,
        lambda n: lambda messages, n=n: ACT,
        lambda n: functools.partial(lambda messages, given: ACT, given=[n]),
        lambda n: (lambda inner: lambda messages: inner(messages))(closure(n)),
    ],
)
def test_a_callables_numbers_are_settings_unless_it_counts_in_them(make):
    agent = make(0)
    with pytest.raises(dcf.RunStopped):
        dcf.run_study("benchmark", agent, out="run", max_calls=5)
    with pytest.raises(dcf.InputError, match="the source of"):
        dcf.run_study("benchmark", make(1), out="run")
    with pytest.raises(dcf.RunStopped):
        dcf.run_study("benchmark", agent, out="run", max_calls=9)
    assert study("benchmark", make(0), out="run").spent.calls == 18


def test_the_tool_caveat_counts_the_contrasts_own_conditions():
    conditions = {
        "none": {},
        "idle": {"tools": ["predict"]},
        "keen": {"tools": ["predict"], "simulated": {"tool_use": 1}},
    }
    (contrast,) = study(protocol(conditions, contrasts=["idle - none"])).contrasts
    assert "used in 0 of 18 episodes" in contrast.caveats[0]
