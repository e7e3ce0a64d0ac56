#!/bin/sh
# Exits 0 only if agent.py is shown to be no worse than main/agent.py. Any arguments, such as
# --model and --max-cost, go to dcf. The summary is written whether the verdict passes or fails.
set -eu
cd "$(dirname "$0")"

# A run's folder is named after the files that it depends on. So the same command resumes a run,
# and a change starts a new one.
version() { cat "$@" | cksum | cut -d " " -f 1; }
baseline="runs/baseline-$(version baseline.yaml questions.jsonl main/agent.py)"
gate="runs/gate-$(version baseline.yaml questions.jsonl main/agent.py gate.yaml agent.py)"

# If CI keeps runs/ in its cache, this is finished already and makes no call.
dcf run-study baseline.yaml --out "$baseline" --allow-code "$@" > /dev/null

dcf run-study gate.yaml --out "$gate" --allow-code --reuse "$baseline" "$@" \
    --require not-worse --format markdown > "${GITHUB_STEP_SUMMARY:-summary.md}"
