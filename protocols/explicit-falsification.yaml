format: 1
extends: base
name: explicit-falsification
version: 1
question: Does an instruction to seek counterevidence change net utility?

conditions:
  structured-planner: {}
  explicit-falsification:
    instruction: >-
      Before each decision, try to prove your favoured hypothesis wrong. Name a reading that would
      contradict it, and look for an experiment on which it and a rival mechanism disagree. Seek
      that counterevidence when it could change your action, and give up a hypothesis that a
      reading contradicts.

contrasts:
  - compare: explicit-falsification - structured-planner

reported:
  contrasts:
    explicit-falsification - structured-planner: {estimate: -1.45, interval: [-2.93, 0.01]}
