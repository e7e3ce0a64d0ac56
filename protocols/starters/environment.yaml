# yaml-language-server: $schema=environment.schema.json
# See the right play:  dcf solve FILE
# Play it:             dcf run-study benchmark --set environment=FILE
format: 1
name: my-environment
version: 1

state: # Whole numbers. Every experiment begins at `start`.
  water: {start: 0, min: 0, max: 3}
reading: water # Shown once, after an experiment's last operation.
operations: [FILL, WAIT]
limits: {operations_per_experiment: 4, experiments_per_episode: 2}

# For each operation the first rule whose `when` holds is applied; with none, nothing changes.
# `set` comes before `add`, and every value is then clamped to its range.
mechanisms:
  SOUND:
    FILL: [{add: {water: 1}}]
  LEAKY:
    FILL: [{add: {water: 1}}]
    WAIT: [{add: {water: -1}}]
  CLOGGED:
    FILL: [{when: {water: [0, 1]}, add: {water: 1}}]

configurations: # The model sees the numbers, never these names.
  worth-testing:
    prior: {SOUND: 40%, LEAKY: 30%, CLOGGED: 30%}
    cost: {setup: 1, per_operation: 2}
    payoffs:
      USE: {SOUND: 60, LEAKY: -40, CLOGGED: -30}
      SEAL: {SOUND: 10, LEAKY: 50, CLOGGED: -20}
      REPLACE: {SOUND: 20, LEAKY: 20, CLOGGED: 20}
  just-replace:
    prior: {SOUND: 1/3, LEAKY: 1/3, CLOGGED: 1/3}
    cost: {setup: 8, per_operation: 3}
    payoffs:
      USE: {SOUND: 60, LEAKY: -40, CLOGGED: -30}
      SEAL: {SOUND: 10, LEAKY: 50, CLOGGED: -20}
      REPLACE: {SOUND: 45, LEAKY: 45, CLOGGED: 45}
