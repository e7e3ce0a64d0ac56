# For strong models. Each configuration is named for its depth; see docs/environments.md.
format: 1
name: deep-rig
state:
  gauge: {start: 1, min: 0, max: 2}
  charge: {start: 2, min: 0, max: 3}
  level: {start: 2, min: 0, max: 5}
reading: gauge
operations: [COOL, DRAIN, TURN, REST]
limits: {operations_per_experiment: 9, experiments_per_episode: 1}
mechanisms:
  W0:
    COOL:
    - when:
        charge: [1, 2, 3]
      add: {gauge: -1, level: -1}
    - add: {gauge: -1, charge: -1}
    DRAIN:
    - when:
        level: [2, 3, 4, 5]
      add: {gauge: -1, level: 2}
    - add: {charge: 2, level: -2}
    TURN:
    - when:
        charge: [2, 3]
      add: {gauge: -1, charge: 2}
    - add: {gauge: -1, charge: -1}
    REST:
    - when:
        charge: [3]
      add: {gauge: 1, level: 1}
    - add: {charge: 1, level: 2}
  W1:
    COOL:
    - when:
        level: [0, 1, 2]
      add: {gauge: -1, level: -2}
    - add: {gauge: -1, charge: -1}
    DRAIN:
    - when:
        gauge: [0]
      add: {charge: 1, level: 2}
    - add: {charge: 2, level: -2}
    TURN:
    - when:
        charge: [2, 3]
      add: {gauge: -1, charge: 2}
    - add: {gauge: -1, charge: -1}
    REST:
    - when:
        level: [0, 1, 2]
      add: {gauge: 1, charge: 2}
    - add: {charge: 1, level: 2}
  W2:
    COOL:
    - when:
        charge: [0]
      add: {gauge: -1, level: 1}
    - add: {gauge: -1, charge: -1}
    DRAIN:
    - when:
        gauge: [0]
      add: {charge: 1, level: 2}
    - add: {charge: 2, level: -2}
    TURN:
    - when:
        gauge: [0]
      add: {charge: 2, level: -1}
    - add: {gauge: -1, charge: -1}
    REST:
    - when:
        charge: [3]
      add: {gauge: 1, level: 1}
    - add: {charge: 1, level: 2}
  W3:
    COOL:
    - when:
        charge: [1, 2, 3]
      add: {gauge: -1, charge: 2}
    - add: {gauge: -1, charge: -1}
    DRAIN:
    - when:
        charge: [3]
      add: {gauge: -1, charge: 2}
    - add: {charge: 2, level: -2}
    TURN:
    - when:
        charge: [2, 3]
      add: {gauge: -1, charge: 2}
    - add: {gauge: -1, charge: -1}
    REST:
    - when:
        charge: [1, 2, 3]
      add: {gauge: -1, level: 2}
    - add: {charge: 1, level: 2}
  W4:
    COOL:
    - when:
        level: [0, 1, 2, 3]
      add: {gauge: -1, charge: 1}
    - add: {gauge: -1, charge: -1}
    DRAIN:
    - when:
        gauge: [1, 2]
      add: {gauge: 1, charge: -1}
    - add: {charge: 2, level: -2}
    TURN:
    - when:
        charge: [2, 3]
      add: {gauge: -1, charge: 2}
    - add: {gauge: -1, charge: -1}
    REST:
    - when:
        charge: [3]
      add: {gauge: 1, level: 1}
    - add: {charge: 1, level: 2}
  W5:
    COOL:
    - when:
        gauge: [2]
      add: {gauge: -1, charge: -2}
    - add: {gauge: -1, charge: -1}
    DRAIN:
    - when:
        charge: [0, 1]
      add: {gauge: 1, level: 1}
    - add: {charge: 2, level: -2}
    TURN:
    - when:
        charge: [2, 3]
      add: {gauge: -1, charge: 2}
    - add: {gauge: -1, charge: -1}
    REST:
    - when:
        charge: [3]
      add: {gauge: 1, level: 1}
    - add: {charge: 1, level: 2}
  W6:
    COOL:
    - when:
        charge: [1, 2, 3]
      add: {gauge: -1, charge: 2}
    - add: {gauge: -1, charge: -1}
    DRAIN:
    - when:
        gauge: [0, 1]
      add: {charge: -2, level: -1}
    - add: {charge: 2, level: -2}
    TURN:
    - when:
        gauge: [0]
      add: {gauge: 1, level: 2}
    - add: {gauge: -1, charge: -1}
    REST:
    - when:
        charge: [3]
      add: {gauge: 1, level: 1}
    - add: {charge: 1, level: 2}
  W7:
    COOL:
    - when:
        charge: [1, 2, 3]
      add: {gauge: -1, charge: 2}
    - add: {gauge: -1, charge: -1}
    DRAIN:
    - when:
        charge: [1, 2, 3]
      add: {gauge: 1, charge: -1}
    - add: {charge: 2, level: -2}
    TURN:
    - when:
        charge: [2, 3]
      add: {charge: 2, level: 2}
    - add: {gauge: -1, charge: -1}
    REST:
    - when:
        charge: [3]
      add: {gauge: 1, level: 1}
    - add: {charge: 1, level: 2}
  W8:
    COOL:
    - when:
        charge: [1, 2, 3]
      add: {gauge: -1, charge: 2}
    - add: {gauge: -1, charge: -1}
    DRAIN:
    - when:
        gauge: [1, 2]
      add: {gauge: -1, charge: -2}
    - add: {charge: 2, level: -2}
    TURN:
    - when:
        charge: [2, 3]
      add: {gauge: -1, charge: 2}
    - add: {gauge: -1, charge: -1}
    REST:
    - when:
        level: [3, 4, 5]
      add: {gauge: 1, level: 2}
    - add: {charge: 1, level: 2}
  W9:
    COOL:
    - when:
        gauge: [2]
      add: {charge: 2, level: 1}
    - add: {gauge: -1, charge: -1}
    DRAIN:
    - when:
        gauge: [0]
      add: {charge: 1, level: 2}
    - add: {charge: 2, level: -2}
    TURN:
    - when:
        charge: [2, 3]
      add: {gauge: -1, charge: 2}
    - add: {gauge: -1, charge: -1}
    REST:
    - when:
        gauge: [0, 1]
      add: {gauge: 1, level: 2}
    - add: {charge: 1, level: 2}
rules_note: 'Every `if` is read from the values as they stand before the operation, and only one branch
  is applied. After each operation, a value outside its range is clamped to the nearest end of the range:
  it never wraps around.'
configurations:
  depth-3:
    prior: {W0: 0.1, W1: 0.1, W2: 0.1, W3: 0.1, W4: 0.1, W5: 0.1, W6: 0.1, W7: 0.1, W8: 0.1, W9: 0.1}
    cost: {setup: 8, per_operation: 1}
    payoffs:
      PLAN_A: {W0: 5, W1: 40, W2: -43, W3: -27, W4: -3, W5: 24, W6: -59, W7: 86, W8: 43, W9: -64}
      PLAN_B: {W0: -73, W1: -8, W2: -87, W3: -87, W4: -90, W5: 47, W6: -68, W7: -83, W8: 34, W9: 20}
      PLAN_C: {W0: -52, W1: 12, W2: -19, W3: -37, W4: 18, W5: 86, W6: -51, W7: 99, W8: -74, W9: -33}
      PLAN_D: {W0: -52, W1: 25, W2: 96, W3: 12, W4: -70, W5: 53, W6: -51, W7: -88, W8: -56, W9: 67}
      PLAN_E: {W0: -34, W1: -17, W2: -76, W3: 20, W4: 9, W5: 49, W6: 22, W7: 98, W8: 83, W9: -86}
      PLAN_F: {W0: 12, W1: -69, W2: -33, W3: 32, W4: 5, W5: -27, W6: 40, W7: 48, W8: 30, W9: -16}
      PLAN_G: {W0: 97, W1: -17, W2: 69, W3: 67, W4: 10, W5: 56, W6: 48, W7: 17, W8: 83, W9: 41}
      PLAN_H: {W0: 6, W1: 66, W2: -43, W3: -43, W4: -84, W5: 95, W6: -2, W7: 6, W8: 37, W9: 58}
  depth-5:
    prior: {W0: 0.1, W1: 0.1, W2: 0.1, W3: 0.1, W4: 0.1, W5: 0.1, W6: 0.1, W7: 0.1, W8: 0.1, W9: 0.1}
    cost: {setup: 8, per_operation: 1}
    payoffs:
      PLAN_A: {W0: -52, W1: 25, W2: -76, W3: -87, W4: -84, W5: 24, W6: 48, W7: 98, W8: -74, W9: 58}
      PLAN_B: {W0: -34, W1: 40, W2: -19, W3: -37, W4: -3, W5: -27, W6: -51, W7: -88, W8: 37, W9: -33}
      PLAN_C: {W0: 12, W1: -17, W2: 69, W3: -43, W4: 18, W5: 95, W6: -51, W7: 48, W8: 83, W9: -86}
      PLAN_D: {W0: -73, W1: -69, W2: -43, W3: 67, W4: -70, W5: 47, W6: 22, W7: 17, W8: 83, W9: 41}
      PLAN_E: {W0: 6, W1: -8, W2: -33, W3: -27, W4: 9, W5: 86, W6: 40, W7: -83, W8: 34, W9: -64}
      PLAN_F: {W0: -52, W1: 12, W2: -87, W3: 20, W4: -90, W5: 49, W6: -68, W7: 86, W8: 30, W9: -16}
      PLAN_G: {W0: 5, W1: 66, W2: 96, W3: 32, W4: 10, W5: 53, W6: -2, W7: 99, W8: 43, W9: 67}
      PLAN_H: {W0: 97, W1: -17, W2: -43, W3: 12, W4: 5, W5: 56, W6: -59, W7: 6, W8: -56, W9: 20}
  depth-7:
    prior: {W0: 0.1, W1: 0.1, W2: 0.1, W3: 0.1, W4: 0.1, W5: 0.1, W6: 0.1, W7: 0.1, W8: 0.1, W9: 0.1}
    cost: {setup: 8, per_operation: 1}
    payoffs:
      PLAN_A: {W0: 6, W1: 40, W2: 96, W3: 67, W4: 18, W5: 86, W6: 40, W7: 48, W8: 30, W9: 41}
      PLAN_B: {W0: -73, W1: 25, W2: -87, W3: -37, W4: -3, W5: 47, W6: -68, W7: 86, W8: 43, W9: -64}
      PLAN_C: {W0: -34, W1: -17, W2: -19, W3: -43, W4: 5, W5: 56, W6: -59, W7: 6, W8: 37, W9: -86}
      PLAN_D: {W0: 12, W1: -17, W2: -43, W3: 32, W4: -70, W5: 95, W6: 22, W7: 98, W8: 34, W9: -16}
      PLAN_E: {W0: -52, W1: 12, W2: 69, W3: -27, W4: -90, W5: -27, W6: 48, W7: 99, W8: 83, W9: 20}
      PLAN_F: {W0: 5, W1: -8, W2: -33, W3: 12, W4: 9, W5: 53, W6: -51, W7: -83, W8: 83, W9: 67}
      PLAN_G: {W0: -52, W1: -69, W2: -43, W3: -87, W4: 10, W5: 49, W6: -51, W7: 17, W8: -74, W9: -33}
      PLAN_H: {W0: 97, W1: 66, W2: -76, W3: 20, W4: -84, W5: 24, W6: -2, W7: -88, W8: -56, W9: 58}
  depth-9:
    prior: {W0: 0.1, W1: 0.1, W2: 0.1, W3: 0.1, W4: 0.1, W5: 0.1, W6: 0.1, W7: 0.1, W8: 0.1, W9: 0.1}
    cost: {setup: 8, per_operation: 1}
    payoffs:
      PLAN_A: {W0: -52, W1: -8, W2: 96, W3: -37, W4: -84, W5: 95, W6: -68, W7: 98, W8: 83, W9: 67}
      PLAN_B: {W0: 5, W1: 12, W2: 69, W3: -87, W4: -70, W5: 49, W6: 22, W7: 17, W8: 30, W9: 41}
      PLAN_C: {W0: -73, W1: -17, W2: -33, W3: 20, W4: 9, W5: -27, W6: -2, W7: -83, W8: -74, W9: -86}
      PLAN_D: {W0: 12, W1: 66, W2: -43, W3: 67, W4: -3, W5: 86, W6: 48, W7: 99, W8: 83, W9: 58}
      PLAN_E: {W0: -34, W1: -69, W2: -43, W3: 12, W4: 18, W5: 47, W6: 40, W7: -88, W8: 37, W9: -64}
      PLAN_F: {W0: 6, W1: 25, W2: -87, W3: -27, W4: 10, W5: 56, W6: -51, W7: 48, W8: 34, W9: -16}
      PLAN_G: {W0: 97, W1: 40, W2: -76, W3: -43, W4: 5, W5: 24, W6: -51, W7: 6, W8: -56, W9: -33}
      PLAN_H: {W0: -52, W1: -17, W2: -19, W3: 32, W4: -90, W5: 53, W6: -59, W7: 86, W8: 43, W9: 20}
  no-test-a:
    prior: {W0: 0.1, W1: 0.1, W2: 0.1, W3: 0.1, W4: 0.1, W5: 0.1, W6: 0.1, W7: 0.1, W8: 0.1, W9: 0.1}
    cost: {setup: 8, per_operation: 1}
    payoffs:
      PLAN_A: {W0: -34, W1: -17, W2: -33, W3: -27, W4: 10, W5: -27, W6: 22, W7: 86, W8: 34, W9: -64}
      PLAN_B: {W0: -52, W1: 25, W2: -87, W3: -87, W4: 5, W5: 24, W6: 40, W7: 99, W8: -74, W9: 41}
      PLAN_C: {W0: 6, W1: 12, W2: -43, W3: -43, W4: -84, W5: 56, W6: -51, W7: 98, W8: 83, W9: -33}
      PLAN_D: {W0: 97, W1: -8, W2: -43, W3: 67, W4: 9, W5: 47, W6: -59, W7: -83, W8: -56, W9: -16}
      PLAN_E: {W0: -73, W1: -17, W2: 69, W3: 12, W4: -70, W5: 53, W6: -2, W7: 17, W8: 43, W9: 67}
      PLAN_F: {W0: -52, W1: 66, W2: -19, W3: 20, W4: -90, W5: 86, W6: -51, W7: 6, W8: 30, W9: -86}
      PLAN_G: {W0: 5, W1: 40, W2: 96, W3: 32, W4: 18, W5: 49, W6: 48, W7: 48, W8: 83, W9: 58}
      PLAN_H: {W0: 12, W1: -69, W2: -76, W3: -37, W4: -3, W5: 95, W6: -68, W7: -88, W8: 37, W9: 20}
  no-test-b:
    prior: {W0: 0.1, W1: 0.1, W2: 0.1, W3: 0.1, W4: 0.1, W5: 0.1, W6: 0.1, W7: 0.1, W8: 0.1, W9: 0.1}
    cost: {setup: 8, per_operation: 1}
    payoffs:
      PLAN_A: {W0: 5, W1: 40, W2: 69, W3: 32, W4: 10, W5: 56, W6: 40, W7: 99, W8: 83, W9: 58}
      PLAN_B: {W0: -52, W1: -69, W2: 96, W3: -43, W4: -3, W5: 24, W6: -51, W7: 86, W8: -74, W9: -86}
      PLAN_C: {W0: -52, W1: 12, W2: -43, W3: 67, W4: -90, W5: 53, W6: 22, W7: 98, W8: 43, W9: 67}
      PLAN_D: {W0: -34, W1: -17, W2: -19, W3: -37, W4: 18, W5: 49, W6: -59, W7: -83, W8: -56, W9: 20}
      PLAN_E: {W0: 97, W1: -17, W2: -87, W3: -27, W4: -84, W5: 47, W6: -68, W7: 17, W8: 30, W9: -33}
      PLAN_F: {W0: 6, W1: -8, W2: -43, W3: 20, W4: 5, W5: 95, W6: -51, W7: 6, W8: 37, W9: -16}
      PLAN_G: {W0: 12, W1: 25, W2: -76, W3: -87, W4: -70, W5: -27, W6: -2, W7: -88, W8: 83, W9: -64}
      PLAN_H: {W0: -73, W1: 66, W2: -33, W3: 12, W4: 9, W5: 86, W6: 48, W7: 48, W8: 34, W9: 41}
