# The agent as it is on the main branch. Run this once, and keep the run.
format: 1
name: baseline
share: true
margin: 0.1
task:
  items: questions.jsonl
  prompt: "{{ question }}"
  target: answer
  scorer: number
conditions:
  main: {agent: {command: [python, main/agent.py]}}
