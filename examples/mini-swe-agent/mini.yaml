# mini-swe-agent as it is published, on the starter's tasks. In this folder:
#   pip install mini-swe-agent
#   dcf init --workspace
#   dcf run-study mini.yaml --allow-code --model MODEL --max-cost 1
format: 1
extends: study.yaml
name: mini-swe-agent
question: Does mini-swe-agent solve more tasks when it is asked to check its work?
task: {sandbox: true} # It runs whatever commands the model writes.
defaults:
  agent: {command: [], preset: mini-swe-agent}
