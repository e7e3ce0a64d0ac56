format: 1
name: agent
task:
  items: items.jsonl
  prompt: "{{ question }}"
  target: answer
  scorer: number
fork: true
conditions:
  direct: {}
  critique: {review: true}
defaults: {agent: {command: [python, agent.py]}}
