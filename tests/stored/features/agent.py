import json
import os
import sys
from pathlib import Path
from urllib.request import Request, urlopen

turns = [{"role": "user", "content": sys.stdin.read()}]
tools = [{"type": "function", "function": {"name": "search"}}]
for _ in range(2):
    request = Request(
        f"{os.environ['OPENAI_BASE_URL']}/chat/completions",
        json.dumps({"model": "any", "messages": turns, "tools": tools}).encode(),
        {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"},
    )
    with urlopen(request) as response:
        said = json.load(response)["choices"][0]["message"]
    turns += [said, {"role": "tool", "tool_call_id": "call_0", "content": "Found."}]
if "DCF_WORKSPACE" in os.environ:
    Path("answer.txt").write_text(said["content"])
print(said["content"])
