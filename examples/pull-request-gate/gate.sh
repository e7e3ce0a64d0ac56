#!/bin/sh
# Exits 0 only if agent.py is shown to be no worse than main/agent.py. Any arguments, such as
# --model and --max-cost, go to dcf. The summary is written whether the verdict passes or fails.
set -eu
cd "$(dirname "$0")"

# A change to the baseline starts a new folder of runs.
runs="runs/$(cat baseline.yaml questions.jsonl main/agent.py | cksum | cut -d " " -f 1)"

# If CI keeps runs/ in its cache, this is finished already and makes no call.
dcf run-study baseline.yaml --out "$runs/baseline" --allow-code "$@" > /dev/null

# The gate is always a new run, since the change may lie in any file that the agent reads.
# It pays only for requests that neither the baseline nor an earlier gate has made.
dcf run-study gate.yaml --out "$runs/gate-$(date +%s)-$$" --allow-code --reuse "$runs" "$@" \
    --require not-worse --format markdown > "${GITHUB_STEP_SUMMARY:-summary.md}"
