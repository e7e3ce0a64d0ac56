"""A very small coding agent. It shows the model solution.py, and writes back what it gets."""

import json
import os
import re
import sys
from pathlib import Path
from urllib.request import Request, urlopen

file = Path("solution.py")
question = (
    f"{sys.stdin.read()}\n\n{file} holds:\n{file.read_text()}\nReply with the whole new file."
)
request = Request(
    f"{os.environ['OPENAI_BASE_URL']}/chat/completions",
    json.dumps({"model": "any", "messages": [{"role": "user", "content": question}]}).encode(),
    {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"},
)
with urlopen(request) as response:
    reply = json.load(response)["choices"][0]["message"]["content"] or ""
code = (re.findall(r"```\w*\n(.*?)```", reply, re.S) or [reply])[-1].strip()
file.write_text(f"{code}\n")
print(code)
