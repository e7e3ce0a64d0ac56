format: 1
name: own-agent
question: Does a critic make this agent right more often, and does it use its calculator?
task:
  items: questions.jsonl
  prompt: "{{ question }}"
  target: answer
  scorer: number
conditions:
  plain: {agent: {command: [python, agent.py]}}
  criticised:
    agent: {command: [python, agent.py, --critic]}
    watch: {critique: Reviewer says}
contrasts: [criticised - plain]
