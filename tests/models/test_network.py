"""One table of network settings, on every route, with a loopback proxy and a TLS server."""

import base64
import os
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from agent_studies import agents
from helpers import protocol, run_on, small_rig
from loopback import BEDROCK, DIRECT, MODELS, Raw, Say, Server, Tunnel, error

import dcf

KEY = "hunter2-4f9a8b7c6d5e4f3a2b1c"
LOGIN = "Basic " + base64.b64encode(b"ann:open@sesame").decode()
ROUTES = {"direct": DIRECT, "agent": DIRECT, **MODELS, "bedrock": BEDROCK, "azure": "azure/x"}
three_routes = pytest.mark.parametrize("route", ["direct", "openai", "agent"])
# urllib obeys the proxy variables, as agents' clients do.
AGENT = """import os, urllib.request as u
body = b'{"messages": [{"role": "user", "content": "Hi"}]}'
key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
u.urlopen(u.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, key))
print(0); os.write(2, os.environ.get("HTTPS_PROXY", "").encode())
"""


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem"


@pytest.fixture
def net(certificate, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_name("key.pem"))
    server, proxy = Server(context), Server(handler=Tunnel)
    server.script, proxy.script = lambda seen: Say("0"), lambda headers: 200
    for name in os.environ:
        if name.upper().endswith("_PROXY") or name.startswith("SSL_"):
            monkeypatch.delenv(name)

    def play(route, **settings):
        places = {"proxy": f"127.0.0.1:{proxy.server_port}", "pem": certificate}
        for name, value in ({"SSL_CERT_FILE": "{pem}", "LAB": KEY} | settings).items():
            monkeypatch.setenv(name, value.format(**places, port=server.server_port))
        file = agents(AGENT, 1, None if route == "agent" else {"plain": {}})
        run_on(server, ROUTES[route], file, api_key_env="LAB", allow_code=True, patience=0.05)

    yield server, proxy, play
    for each in (server, proxy):
        each.shutdown()
        each.server_close()


def header(seen, name):
    (value,) = (value for key, value in seen.headers.items() if key.lower() == name)
    return value


def everything_stored():
    return "".join(path.read_text() for path in Path("run").iterdir())


@three_routes
@pytest.mark.parametrize(
    ("settings", "logins"),
    [
        ({"HTTPS_PROXY": "http://{proxy}"}, [None]),
        ({"ALL_PROXY": "http://{proxy}"}, [None]),
        ({"https_proxy": "{proxy}"}, [None]),
        ({"HTTPS_PROXY": "ann:open%40sesame@{proxy}"}, [LOGIN]),
        ({"HTTP_PROXY": "http://{proxy}"}, []),
        ({"ALL_PROXY": "http://{proxy}", "NO_PROXY": "127.0.0.1:{port}"}, []),
        ({"SSL_CERT_FILE": "", "SSL_VERIFY": "False"}, []),
        ({"SSL_CERT_FILE": "", "SSL_VERIFY": "{pem}"}, []),
    ],
)
@pytest.mark.slow
def test_the_same_settings_hold_on_every_route(net, route, settings, logins):
    server, proxy, play = net
    play(route, **settings)
    assert [header(seen, "authorization") for seen in server.seen] == [f"Bearer {KEY}"]
    assert [headers.get("Proxy-Authorization") for headers in proxy.seen] == logins
    assert KEY not in str(proxy.seen) and LOGIN not in str(server.seen)
    assert "sesame" not in everything_stored()


@pytest.mark.slow
@three_routes
@pytest.mark.parametrize("name", ["OPENAI_ORG_ID", "OPENAI_ORGANIZATION"])
def test_the_account_is_named_on_every_route(net, route, name):
    server, _, play = net
    play(route, **{name: "org-1"}, OPENAI_PROJECT_ID="proj-1")
    assert header(server.seen[0], "openai-organization") == "org-1"
    assert header(server.seen[0], "openai-project") == "proj-1"


@pytest.mark.slow
@three_routes
@pytest.mark.parametrize(
    ("settings", "status", "cause"),
    [
        ({"SSL_CERT_FILE": ""}, 200, r"(?s)certificate .* self.signed.*SSL_CERT_FILE"),
        ({"SSL_VERIFY": "nowhere.pem"}, 200, "SSL_VERIFY cannot be used.*No such file"),
        ({"HTTPS_PROXY": "http://ann:sesame@{proxy}"}, 407, "proxy .* 407.*password"),
        ({"HTTPS_PROXY": "http://ann:sesame@{proxy}"}, 502, "proxy .* 502"),
        ({"HTTPS_PROXY": "http://ann:sesame@{proxy}"}, None, "proxy .* refused"),
    ],
)
def test_a_failed_connection_names_its_cause(net, route, settings, status, cause):
    server, proxy, play = net
    proxy.script = lambda headers: status
    if status is None:
        proxy.shutdown()
        proxy.server_close()
    with pytest.raises((dcf.RunStopped, dcf.InputError), match=cause) as stop:
        play(route, **settings)
    assert not server.seen and "sesame" not in str(stop.value)
    assert len(proxy.seen) <= (4 if status == 502 else 1)


@pytest.mark.parametrize("route", ROUTES)
def test_no_key_follows_a_redirect_to_another_server(net, server, route):
    first, _, play = net
    first.script = lambda seen: Raw(307, headers={"Location": server.url + seen.path})
    with pytest.raises(dcf.RunStopped, match=f"redirects to {server.url}"):
        play(route)
    assert not server.seen


@three_routes
def test_a_redirect_within_the_server_is_followed(net, route):
    server, _, play = net
    moved = Raw(307, headers={"Location": "/new/chat/completions"})
    server.script = lambda seen: Say("0") if "new" in seen.path else moved
    play(route)
    assert header(server.seen[1], "authorization") == f"Bearer {KEY}"


def test_a_proxys_demand_for_a_password_is_not_the_agents_fault(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    server.script = lambda seen: error(407, "Who are you?")
    with pytest.raises(dcf.RunStopped, match=r"proxy .* 407"):
        run_on(server, DIRECT, agents(AGENT, 1), allow_code=True)


UNTOUCHED = """
import gc, os, sys, dcf
def state():
    return dict(os.environ), gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()
before = state()
for model in sys.argv[3:]:
    run = dcf.run_study(sys.argv[1], model, api_base=sys.argv[2])
    dcf.analyze(run), dcf.compare(run), dcf.episodes(run), dcf.decisions(run)
    assert state() == before, (model, state()[0].keys() ^ before[0].keys(), state()[1:])
"""


@pytest.mark.slow
def test_a_call_from_python_leaves_the_environment_and_the_collector_alone(server):
    arguments = [protocol(environment=small_rig()), server.url, *MODELS.values()]
    subprocess.run([sys.executable, "-c", UNTOUCHED, *arguments], check=True)
