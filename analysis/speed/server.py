"""A loopback OpenAI server whose model tests once and then acts. Usage: server.py LATENCY"""

import asyncio
import base64
import itertools
import json
import os
import socket
import sys

from aiohttp import web

numbers = itertools.count()


async def complete(request: web.Request) -> web.Response:
    messages = (await request.json())["messages"]
    await asyncio.sleep(float(sys.argv[1]))
    testing = len(messages) == 2
    decision = {
        # Every reply differs, as a real model's do, so that none is stored by reference.
        "rationale": f"Reply {next(numbers)}. " + "The test is worth what it costs. " * 8,
        "hypothesis": "W0",
        "kind": "TEST" if testing else "ACT",
        "operations": ["PUMP", "WAIT"] if testing else [],
        "expected_reading": 1 if testing else None,
        "action": "PULSE",
    }
    message = {"role": "assistant", "content": json.dumps(decision)}
    return web.json_response(
        {
            "id": "reply",
            "object": "chat.completion",
            "created": 1,
            "model": "scripted",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 700, "completion_tokens": 100, "total_tokens": 800},
        }
    )


async def other_api(request: web.Request) -> web.Response:
    await request.json()
    text = f"Reply {next(numbers)}. " + "The test is worth what it costs. " * 8
    usage = {"input_tokens": 700, "output_tokens": 100}
    said = {"type": "message", "role": "assistant", "id": "reply"}
    vector = base64.b64encode(os.urandom(4 * 1536)).decode()
    body = {
        "responses": {
            "status": "completed",
            "output": [said | {"content": [{"type": "output_text", "text": text}]}],
        },
        "messages": said | {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"},
        "embeddings": {"data": [{"index": 0, "embedding": vector}], "usage": {"prompt_tokens": 60}},
    }[request.match_info["api"]]
    return web.json_response({"model": "scripted", "usage": usage} | body)


async def served(request: web.Request) -> web.Response:
    """How many replies were given since this was last asked."""
    global numbers
    count, numbers = next(numbers), itertools.count()
    return web.json_response(count)


if __name__ == "__main__":
    application = web.Application()
    application.add_routes([web.post("/chat/completions", complete), web.get("/served", served)])
    application.add_routes([web.post(path, other_api) for path in ("/{api}", "/v1/{api}")])
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    web.run_app(application, sock=listener, print=None, access_log=None)
