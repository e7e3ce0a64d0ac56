# dcf generate --seed 5 --mechanisms 5 --operations 3 --length 6 --experiments 3
format: 1
name: five-mechanisms
state:
  level: {start: 0, min: 0, max: 4}
  charge: {start: 0, min: 0, max: 2}
reading: level
operations: [TURN, COOL, FEED]
limits: {operations_per_experiment: 6, experiments_per_episode: 3}
mechanisms:
  W0:
    TURN:
    - add: {level: 1}
    COOL:
    - when:
        charge: [2]
      add: {level: 2}
    - add: {charge: 1}
    FEED:
    - add: {level: -1, charge: 1}
  W1:
    TURN:
    - add: {level: 1}
    COOL:
    - when:
        charge: [2]
      add: {level: 1}
    - add: {charge: 1}
    FEED:
    - add: {level: -1, charge: 1}
  W2:
    TURN:
    - add: {level: 1}
    COOL:
    - when:
        level: [2, 3, 4]
      add: {level: 2}
    - add: {charge: 1}
    FEED:
    - add: {level: -1, charge: 1}
  W3:
    TURN:
    - add: {level: 1}
    COOL:
    - when:
        level: [3, 4]
      add: {level: 1}
    - add: {charge: 1}
    FEED:
    - add: {level: -1, charge: 1}
  W4:
    TURN:
    - add: {level: 1}
    COOL:
    - when:
        charge: [2]
      add: {level: -2}
    - add: {charge: 1}
    FEED:
    - add: {level: -1, charge: 1}
configurations:
  testing-pays:
    prior: {W0: 0.23, W1: 0.2, W2: 0.17, W3: 0.2, W4: 0.2}
    cost: {setup: 3, per_operation: 3}
    payoffs:
      PLAN_A: {W0: -45, W1: -53, W2: 66, W3: -19, W4: -14}
      PLAN_B: {W0: 65, W1: -39, W2: -52, W3: -29, W4: -49}
      PLAN_C: {W0: -30, W1: -58, W2: -20, W3: -52, W4: 67}
      PLAN_D: {W0: -52, W1: -32, W2: -20, W3: 65, W4: -24}
      PLAN_E: {W0: 13, W1: 16, W2: 12, W3: 12, W4: 20}
      PLAN_F: {W0: -54, W1: 61, W2: -26, W3: -21, W4: -30}
  testing-costs:
    prior: {W0: 0.2, W1: 0.16, W2: 0.19, W3: 0.23, W4: 0.22}
    cost: {setup: 22, per_operation: 4}
    payoffs:
      PLAN_A: {W0: 15, W1: 21, W2: 21, W3: 16, W4: 16}
      PLAN_B: {W0: 66, W1: 17, W2: 22, W3: 8, W4: 21}
      PLAN_C: {W0: 18, W1: 30, W2: 21, W3: 27, W4: 67}
      PLAN_D: {W0: 15, W1: 22, W2: 10, W3: 66, W4: 15}
      PLAN_E: {W0: 26, W1: 58, W2: 11, W3: 18, W4: 27}
      PLAN_F: {W0: 18, W1: 26, W2: 65, W3: 19, W4: -3}
  rare-loss:
    prior: {W0: 0.23, W1: 0.06, W2: 0.23, W3: 0.28, W4: 0.2}
    cost: {setup: 2, per_operation: 3}
    payoffs:
      PLAN_A: {W0: 52, W1: -121, W2: 40, W3: 49, W4: 64}
      PLAN_B: {W0: 44, W1: -136, W2: 45, W3: 59, W4: 46}
      PLAN_C: {W0: 43, W1: -158, W2: 63, W3: 46, W4: 53}
      PLAN_D: {W0: -52, W1: 59, W2: -53, W3: -59, W4: -27}
      PLAN_E: {W0: 19, W1: 22, W2: 20, W3: 13, W4: 12}
      PLAN_F: {W0: 66, W1: -123, W2: 53, W3: 45, W4: 53}
  robust-wins:
    prior: {W0: 0.2, W1: 0.19, W2: 0.22, W3: 0.23, W4: 0.16}
    cost: {setup: 1, per_operation: 3}
    payoffs:
      PLAN_A: {W0: -15, W1: -32, W2: 56, W3: -17, W4: -58}
      PLAN_B: {W0: 65, W1: -49, W2: -29, W3: -46, W4: -48}
      PLAN_C: {W0: 47, W1: 49, W2: 48, W3: 46, W4: 50}
      PLAN_D: {W0: -44, W1: 58, W2: -32, W3: -29, W4: -41}
      PLAN_E: {W0: -35, W1: -19, W2: -10, W3: 63, W4: -47}
      PLAN_F: {W0: -52, W1: -27, W2: -60, W3: -53, W4: 57}
  likeliest-wins:
    prior: {W0: 0.03, W1: 0.01, W2: 0.04, W3: 0.06, W4: 0.86}
    cost: {setup: 3, per_operation: 3}
    payoffs:
      PLAN_A: {W0: 12, W1: 21, W2: 18, W3: 22, W4: 13}
      PLAN_B: {W0: -20, W1: -59, W2: 57, W3: -59, W4: -50}
      PLAN_C: {W0: -38, W1: 66, W2: -43, W3: -34, W4: -50}
      PLAN_D: {W0: 62, W1: -56, W2: -55, W3: -28, W4: -18}
      PLAN_E: {W0: -37, W1: -11, W2: -31, W3: -24, W4: 64}
      PLAN_F: {W0: -14, W1: -52, W2: -45, W3: 62, W4: -51}
