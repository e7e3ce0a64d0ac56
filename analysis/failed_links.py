"""How often dcf names the link that failed, for scripted agents with one planted fault each.

Every study is a whole run: an agent's process for each episode, the endpoint, the probes and the
analysis. The model is a script on loopback. Usage: failed_links.py [STUDIES [AGENT...]]
"""

import asyncio
import json
import random
import socket
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from aiohttp import web

import dcf

ITEMS = 200
AGENT = """
import _socket, os, sys, _json
port = int(os.environ["OPENAI_BASE_URL"].split(":")[2].split("/")[0])
quoted = _json.encode_basestring
turns = '{"role":"user","content":%s}' % quoted(sys.stdin.read())
while True:
    body = '{"messages":[%s],"tools":[{"type":"function","function":{"name":"search"}}]}' % turns
    line = _socket.socket()
    line.connect(("127.0.0.1", port))
    head = f"POST /v1/chat/completions HTTP/1.0\\r\\nContent-Length: {len(body)}\\r\\n"
    head += f"Authorization: Bearer {os.environ['OPENAI_API_KEY']}\\r\\n\\r\\n"
    line.sendall((head + body).encode())
    reply = b"".join(iter(lambda: line.recv(65536), b"")).decode()
    if "tool_calls" not in reply:
        break
    turns += ',{"role":"assistant","tool_calls":[{"id":"c","function":{"name":"search"}}]}'
    turns += ',{"role":"tool","tool_call_id":"c","content":"Found."}'
print(reply.split("<")[1].split(">")[0])
"""
"""The agent imports and parses next to nothing, because it is started 200,000 times."""
_CALL = {"id": "c", "type": "function", "function": {"name": "search", "arguments": "{}"}}

Accuracy = Callable[[float, bool], float]
"""The chance of the right answer, from an item's ease and whether the result was read."""
PLANTED: dict[str, tuple[float, Accuracy, int]] = {
    # The chance of calling the tool, the accuracy, and the number of wrong answers.
    "never-calls": (0, lambda ease, _: ease, 3),
    "ignores": (0.9, lambda ease, _: ease, 3),
    "acts-for-the-worse": (0.9, lambda ease, read: ease * (0.5 if read else 1), 3),
    "tosses-with-the-result": (1, lambda _, read: 0.5 if read else 1, 1),
}


def scripted(agent: str, seed: int) -> web.Application:
    calling, accuracy, wrong_answers = PLANTED[agent]
    asked: Counter[str] = Counter()

    async def complete(request: web.Request) -> web.Response:
        turns = (await request.json())["messages"]
        asked[key := json.dumps(turns)] += 1
        dice = random.Random(f"{agent} {seed} {key} {asked[key]}")
        ease = random.Random(f"{seed} {turns[0]}").uniform(0.3, 0.9)
        is_right = dice.random() < accuracy(ease, turns[-1].get("content") == "Found.")
        said: dict[str, object] = {
            "content": f"<{0 if is_right else dice.randint(1, wrong_answers)}>"
        }
        if len(turns) == 1 and dice.random() < calling:
            said = {"content": None, "tool_calls": [_CALL]}
        usage = {"prompt_tokens": 100, "completion_tokens": 10}
        choice = {"message": {"role": "assistant", **said}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice], "usage": usage})

    application = web.Application()
    application.router.add_post("/chat/completions", complete)
    return application


async def one_study(agent: str, seed: int, folder: Path) -> tuple[str | None, bool]:
    """The link that is named, and whether an effect on the next action is claimed."""
    (folder / "agent.py").write_text(AGENT)
    items = (json.dumps({"question": f"Item {n}.", "answer": 0}) for n in range(ITEMS))
    (folder / "items.jsonl").write_text("\n".join(items))
    task = {"items": "items.jsonl", "prompt": "{{ question }}", "target": "answer"}
    protocol = {
        "format": 1, "name": agent, "blocks": 1, "seed": seed, "share": True, "probe": True,
        "task": task | {"scorer": "number"},
        "defaults": {"agent": {"command": [sys.executable, "-IS", "agent.py"]}},
        "conditions": {"plain": {}, "blind": {"intervene": {"withhold_result": "search"}}},
    }  # fmt: skip
    (folder / "study.yaml").write_text(json.dumps(protocol))
    runner = web.AppRunner(scripted(agent, seed), access_log=None)
    await runner.setup()
    await web.SockSite(runner, listener := socket.create_server(("127.0.0.1", 0))).start()
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    run = await dcf.run_study_async(
        folder / "study.yaml",
        "openai/scripted",
        out=folder / "run",
        api_base=address,
        allow_code=True,
    )
    await runner.cleanup()
    (chain,) = dcf.analyze(run).tool_chains
    probes = chain.probes
    return chain.failed_link, bool(probes and (probes.changed or probes.with_arguments.changed))


def main(studies: int, agents: list[str]) -> None:
    for agent in agents:
        results = []
        for seed in range(1, studies + 1):
            with tempfile.TemporaryDirectory() as folder:
                results.append(asyncio.run(one_study(agent, seed, Path(folder))))
        links, claims = Counter(link for link, _ in results), sum(claim for _, claim in results)
        print(f"{agent}: links {dict(links)}; an effect on the action in {claims} of {studies}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100, sys.argv[2:] or list(PLANTED))
