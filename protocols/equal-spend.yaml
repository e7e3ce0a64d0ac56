format: 1
extends: base
name: equal-spend
version: 1
question: Do critique and debate beat plain voting that spends as many tokens?
seed: 5
fork: true

# A wide bracket flatters its rival, so the votes run in small steps past both compared costs.
# A vote of 2 is left out: ties go to the draft, so it would cost more and change nothing.
conditions:
  direct: {}
  critique:
    stages:
      - review:
          instruction: >-
            Criticise it: find the strongest reason why it could be wrong, and check that reason
            against the rules and the payoffs.
  debate: {stages: [{debate: {agents: 2, rounds: 1}}]}
  vote-3: {stages: [{vote: 3}]}
  vote-4: {stages: [{vote: 4}]}
  vote-5: {stages: [{vote: 5}]}
  vote-6: {stages: [{vote: 6}]}

contrasts:
  - compare: critique
    at_equal: tokens
    against: &votes [direct, vote-3, vote-4, vote-5, vote-6]
  - compare: debate
    at_equal: tokens
    against: *votes
  - critique - direct
  - debate - direct
