format: 1
name: probes
task: {items: items.jsonl, prompt: "{{ question }}", target: answer, scorer: number, sample: 3}
share: true
probe: true
defaults: {agent: {command: [python, agent.py]}}
conditions:
  plain: {}
  blind: {intervene: {withhold_result: search}}
contrasts: [plain - blind]
