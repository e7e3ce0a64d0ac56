format: 1
name: workspace
task:
  items: items.jsonl
  prompt: "{{ question }}"
  target: answer
  workspace: start
  scorer: {check: [python, check.py, "{{ item.answer }}"]}
  sample: 2
fork: true
defaults: {agent: {command: [python, agent.py]}}
conditions:
  direct: {}
  checked: {review: {instruction: Check your work.}}
contrasts: [checked - direct]
