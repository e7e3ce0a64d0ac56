"""What `share` saves on a skill that loads in half of the episodes. The model is simulated.

    python analysis/speed/skills.py [--items 400]

The agent and the model are those of sharing.py. In half of the episodes the agent reads the
skill at its fourth call, and the real body raises that draw by 1.
"""

import argparse
import json
import random
import sys
import tempfile
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

from sharing import AGENT, Model

import dcf

_LOADING = {
    "sys.argv[1] == str(call)": "call == 4",
    "(call == 1 or draws[-1] < -0.8416)": "draws[-1] < 0",
    '" Hint." * acts': 'open("skill/SKILL.md").read() * acts',
}
_BODIES = {
    "listed": "There is nothing more to this skill.",
    "with": "Hint: this is the real skill.",
}


def calls_and_width(url: str, items: int, share: bool) -> tuple[int, float]:
    with tempfile.TemporaryDirectory() as name:
        folder, dice, agent = Path(name), random.Random(2), AGENT
        for was, now in _LOADING.items():
            agent = agent.replace(was, now)
        rows = (json.dumps({"ease": dice.gauss(0, 4), "answer": 1}) for _ in range(items))
        task = {"items": "items.jsonl", "prompt": "{{ ease }}", "target": "answer"}
        study = {
            "format": 1,
            "name": "skill",
            "share": share,
            "task": task | {"scorer": "number", "workspace": "start"},
            "defaults": {"agent": {"command": [sys.executable, "-S", "agent.py"]}},
            "conditions": {arm: {"add_files": {"skill/SKILL.md": f"{arm}.md"}} for arm in _BODIES},
        }
        texts = {"items.jsonl": "\n".join(rows), "agent.py": agent, "study.yaml": json.dumps(study)}
        for path, text in (texts | {f"{arm}.md": body for arm, body in _BODIES.items()}).items():
            (folder / path).write_text(text)
        (folder / "start").mkdir()
        options = {"api_base": url, "allow_code": True, "out": folder / "run"}
        result = dcf.analyze(dcf.run_study(folder / "study.yaml", "openai/scripted", **options))
        low, high = result.contrasts[0].intervals.calibrated
        return result.spent.calls, high - low


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=400)
    items = parser.parse_args().items
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for share in False, True:
        calls, width = calls_and_width(f"http://127.0.0.1:{server.server_port}", items, share)
        needed = calls * (width / 0.1) ** 2
        print(
            f"Simulated, {share=}: {calls:,} calls, width {100 * width:.1f} points, "
            f"so about {needed:,.0f} calls for 10 points"
        )


if __name__ == "__main__":
    main()
