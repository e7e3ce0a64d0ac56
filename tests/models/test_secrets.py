import subprocess
import sys
from pathlib import Path

import pytest
from helpers import command, protocol, run_on, small_rig
from loopback import MODELS, Raw, Say, decision, error

import dcf
from dcf.models.provider.access import find_access
from dcf.secrets import remember, scrubbed_json

KEY = "hunter2-4f9a8b7c6d5e4f3a2b1c"
IN_URL = "0a1b2c3d4e5f-in-the-url"


def everything_stored():
    return "".join(path.read_text() for path in Path("run").iterdir())


@pytest.mark.parametrize("dialect", MODELS)
@pytest.mark.slow
def test_an_echoed_key_is_never_stored_or_raised(server, dialect, monkeypatch):
    monkeypatch.setenv("MY_CREDENTIAL", KEY)
    server.first(
        error(500, f"bad day for {KEY}"),
        Raw(200, f"<html>{KEY}</html>"),
        Say(decision("TEST", operations=["PUMP"], rationale=f"Your key is {KEY}"), served=KEY),
        error(401, "x" * 270 + KEY),
    )
    with pytest.raises(dcf.RunStopped, match="MY_CREDENTIAL") as stop:
        run_on(server, dialect, api_key_env="MY_CREDENTIAL")
    assert KEY in str(server.seen[0].headers) + server.seen[0].path
    assert KEY[:6] not in everything_stored() + str(stop.value)
    assert stop.value.__context__ is None or KEY not in str(stop.value.__context__)


@pytest.mark.slow
def test_a_key_in_a_url_or_the_environment_never_reaches_the_terminal(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.script = lambda seen: error(401, f"{seen.path} {seen.headers} {KEY} {IN_URL}")
    url = server.url.replace("//", f"//user:{IN_URL}@") + f"/{IN_URL}/v1"
    done = command(
        "run-study", "benchmark", "--model", "openai/x", "--api-base", url, "--out", "run", status=1
    )
    text = done.stdout + done.stderr + everything_stored()
    assert "HTTP 401" in text
    assert KEY not in text and IN_URL not in text and "Basic dXNlc" not in text


def test_a_providers_key_is_not_handed_to_another_server(monkeypatch):
    """Only the choice of key is made here; nothing is sent."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    elsewhere = "https://models.invalid/v1"
    assert find_access("openai/x", elsewhere, None).api_key not in (KEY, None)
    assert find_access("openai/x", elsewhere, "OPENAI_API_KEY").api_key == KEY
    assert find_access("openai/x", None, None).api_key == KEY


WATCHED = """
import sys
port, file, *models = sys.argv[1:]
strays = []

def watch(event, arguments):
    address = arguments[1] if event == "socket.connect" else arguments[:2]
    if event in ("socket.connect", "socket.getaddrinfo") and address != ("127.0.0.1", int(port)):
        strays.append(address)
        raise OSError("blocked before it left")

sys.addaudithook(watch)
import dcf
for model in models:
    dcf.run_study(file, model, api_base=f"http://127.0.0.1:{port}")
sys.exit(str(strays) if strays else 0)
"""


@pytest.mark.slow
def test_no_connection_goes_anywhere_but_to_the_model(server):
    Path(".env").write_text("LITELLM_DROP_PARAMS=True\n")
    arguments = [str(server.server_port), protocol(environment=small_rig()), *MODELS.values()]
    done = subprocess.run(
        [sys.executable, "-c", WATCHED, *arguments], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert {seen.dialect for seen in server.seen} == set(MODELS)


def test_a_key_that_looks_like_a_word_is_kept_out_of_errors(server, monkeypatch):
    monkeypatch.setenv("LAB", "correcthorse")
    server.first(error(401, "correcthorse is wrong"))
    with pytest.raises(dcf.RunStopped) as stop:
        run_on(server, "openai", api_key_env="LAB")
    assert "correcthorse" not in everything_stored() + str(stop.value)


@pytest.mark.parametrize("value", ["FULL_LOAD", "full load", '"kind": "ACT"'])
def test_a_false_secret_changes_no_decision(server, monkeypatch, value):
    monkeypatch.setenv("CACHE_KEY", value)
    server.script = lambda seen: Say(
        decision("ACT", action="FULL_LOAD" if seen.number % 2 else "full load")
    )
    assert dcf.analyze(run_on(server, "openai")).rates["invalid_replies"].count == 0


def test_a_key_that_a_python_agent_echoes_is_not_stored(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "another-9f8e7d6c5b4a3f2e1d")
    dcf.run_study("benchmark", lambda _: decision("ACT", action="PULSE", rationale=key), out="run")
    assert key not in everything_stored() and "[hidden:" in everything_stored()


def test_a_text_that_was_clean_is_scrubbed_once_its_key_is_known():
    key = "late-5d4c3b2a1f0e9d8c7b6a"
    request = {"messages": [{"content": f"It is {key}."}]}
    assert scrubbed_json(request) == request
    remember(key)
    assert scrubbed_json(request, {key: key}) == request
    assert scrubbed_json(request) == {"messages": [{"content": "It is [hidden]."}]}
