"""What `share` saves on a scripted agent of 10 calls. The model is simulated.

    python analysis/speed/sharing.py [--items 600]

Each reply is a normal draw, and an episode passes if its ten draws and its item's ease add up to
more than 0. The changed agent adds a hint to one call, which raises that draw by 1. It does so at
the eighth call after a seventh draw in the lowest fifth, or else always at the first call.
"""

import argparse
import json
import random
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import dcf

AGENT = """
import json, os, sys
from http.client import HTTPConnection
url, ease = os.environ["OPENAI_BASE_URL"].split("/"), sys.stdin.read()
line, draws = HTTPConnection(url[2]), []
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
for call in range(1, 11):
    acts = sys.argv[1] == str(call) and (call == 1 or draws[-1] < -0.8416)
    message = {"role": "user", "content": f"{ease} {draws}" + " Hint." * acts}
    body = json.dumps({"model": "any", "messages": [message]})
    line.request("POST", "/v1/chat/completions", body.encode(), headers)
    draws.append(float(json.load(line.getresponse())["choices"][0]["message"]["content"]))
print(int(float(ease) + sum(draws) > 0))
"""


class Model(BaseHTTPRequestHandler):
    dice = random.Random(1)

    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"]))
        message = {"role": "assistant", "content": str(self.dice.gauss(b"Hint" in request, 1))}
        usage = {"prompt_tokens": 100, "completion_tokens": 10}
        body = {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def serve_the_model() -> str:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def calls_and_width(
    url: str, items: int, settings: dict, files: dict[str, str], **task: str
) -> tuple[int, float]:
    """Play a study that has these settings, with these files beside it."""
    dice = random.Random(2)
    # With this spread of ease, two trials of one agent disagree on about 29% of the items.
    rows = (json.dumps({"ease": dice.gauss(0, 4), "answer": 1}) for _ in range(items))
    task |= {"items": "items.jsonl", "prompt": "{{ ease }}", "target": "answer", "scorer": "number"}
    study = {"format": 1, "task": task} | settings
    files = files | {"items.jsonl": "\n".join(rows), "study.yaml": json.dumps(study)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / task.get("workspace", ".")).mkdir(exist_ok=True)
        for path, text in files.items():
            (folder / path).write_text(text)
        options = {"api_base": url, "allow_code": True, "out": folder / "run"}
        result = dcf.analyze(dcf.run_study(folder / "study.yaml", "openai/scripted", **options))
        low, high = result.contrasts[0].intervals.calibrated
        return result.spent.calls, high - low


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=600)
    items = parser.parse_args().items
    url = serve_the_model()
    # An episode's calls come to 10.6 when shared, so 0.46 of the items take under a quarter.
    for acts_at, share, part in ((8, False, 1), (8, True, 0.46), (1, False, 1), (1, True, 1)):
        conditions = {
            name: {"agent": {"command": [sys.executable, "-S", "agent.py", str(at)]}}
            for name, at in (("old", 0), ("new", acts_at))
        }
        settings = {"name": "late", "share": share, "conditions": conditions}
        calls, width = calls_and_width(url, round(part * items), settings, {"agent.py": AGENT})
        print(f"Simulated, {acts_at=}, {share=}: {calls:,} calls, width {100 * width:.1f} points")


if __name__ == "__main__":
    main()
