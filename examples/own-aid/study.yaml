format: 1
name: worst-case-aid
question: Does seeing an action's worst case improve a review?
environment:
  generate: {mechanisms: 4, each_block: true}
fork: true

extensions:
  worst_case: aids.py:WorstCase

conditions:
  no-review: {}
  neutral-review:
    review: true
  worst-case:
    review: {aids: [worst_case]}

contrasts:
  - worst-case - neutral-review
  - neutral-review - no-review
