"""Small studies of scripted agents."""

import json
import sys

import pytest
from helpers import protocol, write
from loopback import Say

# It starts in a hundredth of the time that the openai client takes.
LIGHT_AGENT = """
import json, os, socket, sys, time
question = sys.stdin.read()

def post(body, path="/chat/completions", key=os.environ["OPENAI_API_KEY"], timeout=None):
    port = int(os.environ["OPENAI_BASE_URL"].split(":")[2].split("/")[0])
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"POST /v1{path} HTTP/1.0\\r\\nAuthorization: Bearer {key}"
    head += f"\\r\\nContent-Length: {len(data)}"
    with socket.create_connection(("127.0.0.1", port), timeout) as line:
        line.sendall(head.encode() + b"\\r\\n\\r\\n" + data)
        head, _, text = line.makefile("rb").read().partition(b"\\r\\n\\r\\n")
    return int(head.split()[1]), json.loads(text)

def ask(text=question, timeout=None, **more):
    body = {"model": "mine", "messages": [{"role": "user", "content": text}], **more}
    return post(body, timeout=timeout)[1]["choices"][0]["message"]["content"]
"""


def number_in(seen):
    return int(json.dumps(seen.turns[0]).split("Item ")[1].split(".")[0])


def echo(seen):
    return Say(f"It is {number_in(seen)}.")


def agents(code, count=3, conditions=None, **agent):
    write("agent.py", code if "import" in code[:20] else LIGHT_AGENT + code)
    write("items.jsonl", "\n".join(json.dumps({"q": f"Item {n}.", "a": n}) for n in range(count)))
    command = [sys.executable, *["-S"] * ("import" not in code[:20]), "agent.py"]
    task = {"items": "items.jsonl", "prompt": "{{ q }}", "target": "a", "scorer": "number"}
    return protocol(conditions or {"mine": {"agent": {"command": command, **agent}}}, task=task)


def assert_is_the_servers_bill(study, server):
    calls = len(server.seen)
    assert (study.spent.calls, study.spent.input_tokens) == (calls, 700 * calls)
    assert study.spent.usd == pytest.approx(calls * (700 + 400) / 1e6)
    assert sum(condition.usage.calls for condition in study.conditions.values()) == calls
