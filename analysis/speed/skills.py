"""What `share` saves on a skill that loads in half of the episodes. The model is simulated.

    python analysis/speed/skills.py [--items 400]

The agent and the model are those of sharing.py. In half of the episodes the agent reads the
skill at its fourth call, and the real body raises that draw by 1.
"""

import argparse
import sys

from sharing import AGENT, calls_and_width, serve_the_model

_LOADING = {
    "sys.argv[1] == str(call)": "call == 4",
    "(call == 1 or draws[-1] < -0.8416)": "draws[-1] < 0",
    '" Hint." * acts': 'open("skill/SKILL.md").read() * acts',
}
_BODIES = {
    "listed": "There is nothing more to this skill.",
    "with": "Hint: this is the real skill.",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=400)
    items = parser.parse_args().items
    url, agent = serve_the_model(), AGENT
    for was, now in _LOADING.items():
        agent = agent.replace(was, now)
    files = {"agent.py": agent} | {f"{arm}.md": body for arm, body in _BODIES.items()}
    for share in False, True:
        settings = {
            "name": "skill",
            "share": share,
            "defaults": {"agent": {"command": [sys.executable, "-S", "agent.py"]}},
            "conditions": {arm: {"add_files": {"skill/SKILL.md": f"{arm}.md"}} for arm in _BODIES},
        }
        calls, width = calls_and_width(url, items, settings, files, workspace="start")
        needed = calls * (width / 0.1) ** 2
        print(
            f"Simulated, {share=}: {calls:,} calls, width {100 * width:.1f} points, "
            f"so about {needed:,.0f} calls for 10 points"
        )


if __name__ == "__main__":
    main()
