# yaml-language-server: $schema=protocol.schema.json
# Check it:  dcf validate FILE        Try it for free:  dcf run-study FILE
# Price it:  dcf run-study FILE --model openai/gpt-5.4-nano --dry-run
format: 1
name: my-protocol
version: 1 # Raise it when you change the design. Each version gets its own run folder.
question: Does a review step help, and does self-critique help more than a neutral review?

extends: base # The standard prompts and budgets. State only what differs.
environment: pressure-rig # A bundled name, a path, or {generate: {each_block: true}}
blocks: 30 # Fix this before you look. `dcf power` suggests a number from a pilot.
margin: 2 # A difference of fewer points than this counts as equivalent.
share: true # Conditions get the same replies until their requests differ: cheaper, and less noisy.

conditions:
  no-review: {}
  neutral-review:
    review: true
  self-critique:
    review:
      instruction: >-
        Criticise it: find the strongest reason why it could be wrong, and check that reason
        against the rules and the payoffs.

# The first is primary. Anything not listed here is labelled exploratory.
contrasts:
  - self-critique - neutral-review
  - neutral-review - no-review
