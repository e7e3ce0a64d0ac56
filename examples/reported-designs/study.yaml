# The three reported designs, for any agent. To study yours, change `task`, the command, and the
# name of the tool.
format: 1
name: reported-designs
question: Do an instruction, a tool on offer or delivered evidence improve this agent's answers?
task:
  items: ../own-agent/questions.jsonl
  prompt: "{{ question }}"
  target: answer
  scorer: number
blocks: 1
share: true
probe: true
defaults:
  agent: {command: [python, ../own-agent/agent.py]}
conditions:
  plain: {}
  told:
    intervene:
      - instruct: Before you answer, look for evidence that your answer is wrong.
  without:
    intervene: [{remove_tool: calculator}]
  delivered:
    intervene: [{require_tool: calculator}]
  neutral:
    intervene: [{require_tool: calculator}, {withhold_result: calculator}]
contrasts:
  - {name: instruction, compare: told - plain}
  - {name: optional tool, compare: plain - without}
  - {name: delivered evidence, compare: delivered - neutral}
