format: 1
name: trial
blocks: 1
conditions:
  mine:
    agent:
      command:
      - python
      - -S
      - agent.py
task:
  items: items.jsonl
  prompt: '{{ q }}'
  target: a
  scorer: number
