format: 1
extends: base
name: evidence-ladder
version: 1
question: How much of the way from evidence to action must be laid out before decisions improve?
fork: true

# Each rung adds one aid. All come from the public rules and paid readings; none says whether to test.
conditions:
  neutral:
    review: {}
  consequences:
    review: {aids: [projection]}
  beliefs:
    review: {aids: [projection, posterior]}
  action-values:
    review: {aids: [projection, posterior, expected_payoffs]}

contrasts:
  - compare: consequences - neutral
  - compare: beliefs - consequences
  - compare: action-values - beliefs
