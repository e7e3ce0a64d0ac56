"""Answers the question on standard input."""

import json
import os
import sys
from urllib.request import Request, urlopen


def ask(*turns):
    messages = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(turns)]
    request = Request(
        f"{os.environ['OPENAI_BASE_URL']}/chat/completions",
        json.dumps({"model": "gpt-5.4-nano", "messages": messages, "max_tokens": 500}).encode(),
        {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"},
    )
    with urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]["content"]


question = f"{sys.stdin.read()}\nEnd with the number alone."
answer = ask(question)
print(answer)
