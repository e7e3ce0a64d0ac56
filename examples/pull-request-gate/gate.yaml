# The pull request's agent against the baseline.
format: 1
name: gate
extends: baseline.yaml
question: Does this pull request make the agent worse?
conditions:
  branch: {agent: {command: [python, agent.py]}}
contrasts: [branch - main]
