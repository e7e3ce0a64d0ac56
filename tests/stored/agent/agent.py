import json
import os
import socket
import sys

question = sys.stdin.read()


def post(body, path="/chat/completions", key=os.environ["OPENAI_API_KEY"], timeout=None):
    port = int(os.environ["OPENAI_BASE_URL"].split(":")[2].split("/")[0])
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"POST /v1{path} HTTP/1.0\r\nAuthorization: Bearer {key}"
    head += f"\r\nContent-Length: {len(data)}"
    with socket.create_connection(("127.0.0.1", port), timeout) as line:
        line.sendall(head.encode() + b"\r\n\r\n" + data)
        head, _, text = line.makefile("rb").read().partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(text)


def ask(text=question, timeout=None, **more):
    body = {"model": "mine", "messages": [{"role": "user", "content": text}], **more}
    return post(body, timeout=timeout)[1]["choices"][0]["message"]["content"]


post({}, "/embeddings")
ask(user=str(os.getpid()))
print(ask(user=str(os.getpid())))
