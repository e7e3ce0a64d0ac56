format: 1
name: escalation
question: Does escalating when two samples disagree beat voting, for the same tokens?
fork: true
extensions:
  escalate: escalate.py:escalate
conditions:
  direct: {}
  vote-3: {stages: [{vote: 3}]}
  cascade: {stages: [{escalate: {calls: 4, models: openai/gpt-5.4}}]}
contrasts:
  - {compare: cascade, at_equal: tokens, against: [direct, vote-3]}
  - cascade - direct
