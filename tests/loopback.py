"""A scripted model on a loopback server, in the OpenAI, Anthropic, Gemini and Ollama formats."""

import json
import random
import select
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODELS = {
    "openai": "openai/gpt-5.4-nano",
    "anthropic": "anthropic/claude-haiku-4-5",
    "gemini": "gemini/gemini-3.5-flash",
    "ollama": "ollama_chat/scripted",
}
DIRECT = "openai/scripted"
BEDROCK = "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0"
ACTIONS = ["FULL_LOAD", "TOP_UP", "PULSE", "BYPASS"]
VECTOR = [0.5, -0.25]
SIGNATURE = "c2lnbmF0dXJlLW9mLXRob3VnaHQ="


@dataclass
class Seen:
    """A request as the server received it."""

    dialect: str
    path: str
    headers: dict
    body: dict
    number: int
    time: float

    @property
    def turns(self):
        turns = self.body.get("messages") or self.body.get("contents") or self.body["input"]
        turns = [{"role": "user", "content": turns}] if isinstance(turns, str) else turns
        return [turn for turn in turns if turn.get("role") != "system"]

    @property
    def replies_so_far(self):
        return sum(turn.get("role") in ("assistant", "model") for turn in self.turns)

    @property
    def seed(self):
        for part in (self.body, self.body.get("options"), self.body.get("generationConfig")):
            if part and "seed" in part:
                return part["seed"]
        return None


@dataclass
class Say:
    """A completion. `finish` is stop, length or refusal, or a provider's own word."""

    text: str | None = None
    calls: list = field(default_factory=list)
    finish: str = "stop"
    served: str = "served-1"
    usage: tuple | None = (700, 40)
    signed: bool = False


@dataclass
class Raw:
    """Any other HTTP response. Status 0 drops the connection."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)
    delay: float = 0


@dataclass
class Stream:
    """Events, each an object or raw text. A number among them is a pause, in seconds."""

    events: list
    is_dropped: bool = False
    """The connection is dropped after the last one."""


def error(status, message, headers=None, **more):
    return Raw(status, {"error": {"message": message, **more}}, headers or {})


def decision(kind, **fields):
    return json.dumps({"kind": kind, **fields})


def player(seen):
    """Tests once or not at all, then acts. The same request always gets the same reply."""
    dice = random.Random(json.dumps([seen.seed, seen.turns[0], seen.replies_so_far]))
    move = {"rationale": "Scripted.", "hypothesis": "W0", "action": dice.choice(ACTIONS)}
    kind = "TEST" if not seen.replies_so_far and dice.random() < 0.6 else "ACT"
    if kind == "TEST":
        move |= {"operations": ["PUMP", "WAIT"], "expected_reading": 1}
    if "tools" in seen.body:
        return Say(calls=[(kind, move)])
    return Say(decision(kind, **move))


def _openai(say):
    message = {"role": "assistant", "content": say.text}
    finish = "tool_calls" if say.calls and say.finish == "stop" else say.finish
    if say.finish == "refusal":
        message, finish = {"role": "assistant", "content": None, "refusal": "No."}, "stop"
    if say.calls:
        message["tool_calls"] = [
            {
                "id": f"call_{number}",
                "type": "function",
                "function": {
                    "name": name,
                    "arguments": given if isinstance(given, str) else json.dumps(given),
                },
            }
            for number, (name, given) in enumerate(say.calls)
        ]
    body = {"id": "x", "object": "chat.completion", "created": 1, "model": say.served}
    body["choices"] = [{"index": 0, "message": message, "finish_reason": finish}]
    if say.usage:
        names = ("prompt_tokens", "completion_tokens", "total_tokens")
        body["usage"] = dict(zip(names, (*say.usage, sum(say.usage)), strict=True))
    return body


def _responses(say):
    output = [
        {"type": "function_call", "id": f"fc_{n}", "call_id": f"call_{n}", "name": name}
        | {"arguments": json.dumps(given), "status": "completed"}
        for n, (name, given) in enumerate(say.calls)
    ]
    message = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    if say.text:
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        output.insert(0, message | {"content": content})
    if say.finish == "refusal":
        output = [message | {"content": [{"type": "refusal", "refusal": "No."}]}]
    if say.signed:
        thought = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": SIGNATURE}
        output.insert(0, thought)
    usage = {
        "input_tokens": say.usage[0],
        "output_tokens": say.usage[1],
        "total_tokens": sum(say.usage),
    }
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    body = {"id": "r", "object": "response", "created_at": 1, "status": "completed"}
    return body | {"model": say.served, "output": output, "usage": usage}


def _anthropic(say):
    content = [{"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE}] * say.signed
    content += [{"type": "text", "text": say.text}] if say.text else []
    content += [
        {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": given}
        for number, (name, given) in enumerate(say.calls)
    ]
    words = {"stop": "tool_use" if say.calls else "end_turn", "length": "max_tokens"}
    return {
        "id": "x",
        "type": "message",
        "role": "assistant",
        "model": say.served,
        "content": content,
        "stop_reason": words.get(say.finish, say.finish),
        "usage": {"input_tokens": say.usage[0], "output_tokens": say.usage[1]},
    }


def _gemini(say):
    parts = [{"text": say.text}] if say.text else []
    parts += [{"functionCall": {"name": name, "args": given}} for name, given in say.calls]
    if say.signed:
        parts[0]["thoughtSignature"] = SIGNATURE
    words = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
    candidate = {"finishReason": words.get(say.finish, say.finish), "index": 0}
    if parts:
        candidate["content"] = {"role": "model", "parts": parts}
    names = ("promptTokenCount", "candidatesTokenCount", "totalTokenCount")
    usage = dict(zip(names, (*say.usage, sum(say.usage)), strict=True))
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": say.served}


def _ollama(say):
    message = {"role": "assistant", "content": say.text or ""}
    if say.calls:
        message["tool_calls"] = [{"function": {"name": n, "arguments": a}} for n, a in say.calls]
    body = {"model": say.served, "message": message, "done": True, "done_reason": say.finish}
    if say.usage:
        body |= {"prompt_eval_count": say.usage[0], "eval_count": say.usage[1]}
    return body


def _bedrock(say):
    content = [{"text": say.text}] if say.text else []
    words = {"stop": "end_turn", "length": "max_tokens", "refusal": "guardrail_intervened"}
    names = ("inputTokens", "outputTokens", "totalTokens")
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": words.get(say.finish, say.finish),
        "usage": dict(zip(names, (*say.usage, sum(say.usage)), strict=True)),
        "metrics": {"latencyMs": 1},
    }


def _embeddings(say):
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), say.usage[0])
    data = [{"object": "embedding", "index": 0, "embedding": VECTOR}]
    return {"object": "list", "model": say.served, "data": data, "usage": usage}


_DIALECTS = {
    "/embeddings": ("embeddings", _embeddings),
    "/count_tokens": ("count", lambda say: {"input_tokens": say.usage[0]}),
    "/converse": ("bedrock", _bedrock),
    "/chat/completions": ("openai", _openai),
    "/responses": ("responses", _responses),
    "/messages": ("anthropic", _anthropic),
    ":generateContent": ("gemini", _gemini),
    ":streamGenerateContent": ("gemini", _gemini),
    "/api/chat": ("ollama", _ollama),
}
ENCODERS = dict(_DIALECTS.values())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        data = self.rfile.read(int(self.headers["Content-Length"]))
        dialect, encode = next(
            (found for ending, found in _DIALECTS.items() if ending in self.path), ("other", None)
        )
        with server.lock:
            number = len(server.seen) + 1
            seen = Seen(
                dialect, self.path, dict(self.headers), json.loads(data), number, time.time()
            )
            server.seen.append(seen)
            server.busy += 1
            server.loads.append(server.busy)
        try:
            answer = server.script(seen) if encode else Raw(404)
            time.sleep(server.latency + getattr(answer, "delay", 0))
        finally:
            with server.lock:
                server.busy -= 1
        if isinstance(answer, Stream):
            self._stream(answer, is_json_lines=dialect == "ollama")
        else:
            self._send(Raw(200, encode(answer)) if isinstance(answer, Say) else answer)

    def _stream(self, stream, is_json_lines):
        self.send_response(200)
        kind = "application/x-ndjson" if is_json_lines else "text/event-stream"
        self.send_header("Content-Type", kind)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in stream.events:
            if isinstance(event, int | float):
                time.sleep(event)
                continue
            text = event
            if isinstance(event, dict):
                name = f"event: {event['type']}\r\n" if "type" in event else ""
                text = json.dumps(event, ensure_ascii=False)
                text = f"{text}\n" if is_json_lines else f"{name}data: {text}\r\n\r\n"
            self.wfile.write(b"%x\r\n%s\r\n" % (len(text.encode()), text.encode()))
        self.close_connection = stream.is_dropped
        if not stream.is_dropped:
            self.wfile.write(b"0\r\n\r\n")

    def _send(self, raw):
        if not raw.status:
            self.close_connection = True
            return
        is_text = isinstance(raw.body, str)
        data = (raw.body if is_text else json.dumps(raw.body)).encode()
        self.send_response(raw.status)
        content_type = "text/html" if is_text else "application/json"
        for name, value in {"Content-Type": content_type, **raw.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        with suppress(OSError):
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *arguments):
        pass


class Tunnel(_Handler):
    """A proxy to this machine alone. Its script gives the status, and `seen` holds headers."""

    def do_CONNECT(self):
        self.server.seen.append(dict(self.headers))
        if (status := self.server.script(self.headers)) != 200:
            return self._send(Raw(status))
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            ends = {far: self.connection, self.connection: far}
            while data := (end := select.select(ends, [], [])[0][0]).recv(65536):
                ends[end].sendall(data)


class Server(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, tls=None, handler=_Handler):
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.script = player
        self.latency = 0
        self.seen = []
        self.loads = []
        """How many requests were in hand as each one arrived."""
        self.busy = 0
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def first(self, *answers):
        """Give these answers, and then play as usual."""
        start = len(self.seen)
        queue = dict(enumerate(answers, start + 1))
        self.script = lambda seen: queue.get(seen.number) or player(seen)

    def handle_error(self, request, client_address):
        pass  # Killed clients reset their connections.


def any_machine_player(seen):
    """Plays whichever machine the offered functions describe, and advises when none is offered."""
    dice = random.Random(json.dumps([seen.seed, len(seen.turns)]))
    if "tools" not in seen.body:
        return Say(dice.choice(["Keep it.", "Think of the cost."]))
    functions = {tool["function"]["name"]: tool["function"] for tool in seen.body["tools"]}
    fields = functions["TEST"]["parameters"]["properties"]
    move = {name: dice.choice(fields[name]["enum"]) for name in ("hypothesis", "action")}
    move["operations"] = dice.choices(fields["operations"]["items"]["enum"], k=2)
    kind = dice.choice(list(functions)) if seen.replies_so_far < 3 else "ACT"
    return Say(calls=[(kind, move)])
