format: 1
name: my-task
task:
TASK
share: true # Conditions get the same replies until their requests differ.
conditions:
  direct: {}
  critique: {stages: [{review: {instruction: Check your work for mistakes.}}]}
contrasts: [critique - direct]
defaults: {simulated: {accuracy: 0.6, mend: 0.5, spoil: 0.05}} # For trials without --model.
