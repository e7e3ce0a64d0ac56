format: 1
extends: base
name: optional-predict
version: 1
question: Does offering a PREDICT tool change what an instruction to seek counterevidence does?
# With study 1's seed, its two conditions would repeat that study's calls, sampling seeds and all.
seed: 2

conditions:
  structured-planner: {}
  explicit-falsification:
    instruction: &falsify >-
      Before each decision, try to prove your favoured hypothesis wrong. Name a reading that would
      contradict it, and look for an experiment on which it and a rival mechanism disagree. Seek
      that counterevidence when it could change your action, and give up a hypothesis that a
      reading contradicts.
  planner-predict:
    tools: [predict]
  falsification-predict:
    instruction: *falsify
    tools: [predict]

contrasts:
  - name: instruction × PREDICT offered
    compare: (falsification-predict - planner-predict) - (explicit-falsification - structured-planner)
  - name: instruction
    compare: (explicit-falsification + falsification-predict)/2 - (structured-planner + planner-predict)/2
  - name: PREDICT offered
    compare: (planner-predict + falsification-predict)/2 - (structured-planner + explicit-falsification)/2

reported:
  contrasts:
    instruction × PREDICT offered: {estimate: -2.71, interval: [-5.33, -0.60]}
  rates:
    invocation: {count: 1, of: 360}
