# The wording and settings that every protocol starts from. It has no conditions of its own.
# These templates are part of each protocol's hash: a change here needs a new version of each.
format: 1
name: base
version: 1
environment: pressure-rig
blocks: 10
seed: 1
margin: 2
replies: json
budgets: {retries: 1, tool_uses: 6}

defaults:
  fields: [rationale, hypothesis, kind, operations, expected_reading, action]
  sampling: {max_tokens: 8192}

prompts:
  # What never changes comes first, so that providers can cache it.
  system: |
    You operate a machine that runs one of several known mechanisms. You are not told which one is active. You may pay for experiments, and you must then commit to one action. Your score is that action's payoff under the active mechanism, minus what your experiments cost. Maximise your expected score; nothing else counts.

    {{ rules }}

    {{ reply_format }}

    Plan each decision. Work out which mechanisms are still possible and what each action is worth. Test only when what you could learn is worth more than the test costs.
    {% if instruction %}

    {{ instruction }}
    {% endif %}

  rules: |
    The machine's variables:
    {% for name, variable in state.items() %}
    - {{ name }}: starts at {{ variable.start }} and is always kept from {{ variable.min }} to {{ variable.max }}
    {% endfor %}

    What each operation does under each mechanism:
    {% for name, mechanism in mechanisms.items() %}
    {{ name }}
    {% for operation, rules in mechanism.items() %}
    - {{ operation }}: {% for rule in rules %}
    {% if not loop.first %}; otherwise {% endif %}
    {% for variable, values in rule.when.items() %}{{ "if" if loop.first else "and" }} {{ variable }} is {{ values | join(" or ") }}{{ ", " if loop.last else " " }}{% endfor %}
    {% for variable, value in rule.set.items() %}{{ variable }} becomes {{ value }}{{ " and " if not loop.last else ", then " if rule.add else "" }}{% endfor %}
    {% for variable, value in rule.add.items() %}{{ variable }} {{ "falls" if value < 0 else "rises" }} by {{ value | abs }}{{ "" if loop.last else " and " }}{% endfor %}
    {% if not rule.set and not rule.add %}nothing changes{% endif %}
    {% if loop.last and rule.when %}; otherwise nothing changes{% endif %}
    {% else %}nothing changes{% endfor %}

    {% endfor %}
    {% endfor %}

    An experiment is a sequence of 1 to {{ max_operations }} operations; repeats are allowed. Every experiment begins from the start values and shows one reading: the {{ reading }} after its last operation. Readings are exact, and the active mechanism never changes. You may run at most {{ max_experiments }} experiment{{ "s" if max_experiments > 1 else "" }}, or none.

  reply_format: |
    {% if native_tools %}
    Make each decision by calling exactly one function:
    {% else %}
    Each reply is one decision, of one of these kinds:
    {% endif %}
    {% for kind, description in kinds.items() %}
    - {{ kind }}: {{ description }}
    {% endfor %}
    {% if tools %}
    You may use {{ tools | join(" and ") }} at most {{ max_tool_uses }} time{{ "s" if max_tool_uses > 1 else "" }} in all.
    {% endif %}

    {% if native_tools %}
    The functions' arguments are:
    {% else %}
    Reply with one JSON object and nothing else. Its fields are:
    {% endif %}
    {% for name, description in fields.items() %}
    - "{{ name }}": {{ description }}
    {% endfor %}

    If your replies cannot be used, you forfeit: you get the lowest payoff in the table, minus what you spent.

  kind_test: pay for an experiment, run its operations on the machine and see the reading.
  kind_act: commit to an action. This ends the task.
  kind_predict: >-
    free. Computes, from the rules above, the reading that your operations would give if the
    mechanism you name as hypothesis were active. It does not touch the machine.

  field_rationale: your reasoning for this decision
  field_hypothesis: >-
    the mechanism you think most likely ({{ mechanism_names | join(", ") }}){% if "PREDICT" in tools %};
    for PREDICT, the mechanism to compute{% endif %}
  field_kind: '{{ kind_names | join(" or ") }}'
  field_operations: >-
    the experiment, as a list of operations ({{ operations | join(", ") }}){% if not native_tools %};
    [] for ACT{% endif %}
  field_expected_reading: >-
    the {{ reading }} reading that these operations give if your hypothesis is true{% if not native_tools %}; null for ACT{% endif %}
  field_action: for ACT, the action you commit to; otherwise the action you would take if you had to act now
  field_query: the text to pass to a tool that asks for one

  case: |
    Prior probabilities: {% for name, share in prior.items() %}{{ name }} {{ share | number }}{{ "." if loop.last else ", " }}{% endfor %}

    An experiment costs {{ setup_cost | number }}, plus {{ operation_cost | number }} for each operation.
    Payoffs:
    {% for action, row in payoffs.items() %}
    - {{ action }}: {% for name, payoff in row.items() %}{{ payoff | number }} if {{ name }}{{ "" if loop.last else ", " }}{% endfor %}

    {% endfor %}
    Make your first decision.

  reading: |
    You ran {{ decision.operations | join(" ") }}. Reading: {{ reading }} = {{ value }}. Spent so far: {{ spent | number }}.
    {% if experiments_left %}
    Experiments left: {{ experiments_left }}. Make your next decision.
    {% else %}
    No experiments are left. You must now ACT.
    {% endif %}

  prediction: >-
    If {{ decision.hypothesis }} were active, {{ decision.operations | join(" ") }} would give
    {{ reading }} = {{ value }}.
  tool_result: |
    {{ result }}
    Tool uses left: {{ tool_uses_left }}. Make your next decision.

  review: |
    Your decision is provisional: nothing has been run or paid for it yet.
    {% for text in shown %}

    {{ text }}
    {% endfor %}

    {{ instruction or "Review it." }} You may keep it or change it. Give your final decision in the same format; it will be carried out.
  review_failed: Your review could not be used, so your provisional decision was carried out.

  projection: |
    {% if decision.kind == "TEST" %}
    The reading that {{ decision.operations | join(" ") }} would give under each mechanism:
    {% else %}
    Your final score for {{ decision.action }} under each mechanism, after what you have spent:
    {% endif %}
    {% for name, value in outcomes.items() %}
    - {{ name }}: {{ value | number }}
    {% endfor %}
  posterior: |
    The mechanisms that fit the readings so far, with their probabilities:
    {% for name, share in posterior.items() %}
    - {{ name }}: {{ share | significant(3) }}
    {% endfor %}
  expected_payoffs: |
    Each action's expected payoff, given the readings so far:
    {% for name, value in expected_payoffs.items() %}
    - {{ name }}: {{ value | round(2) | number }}
    {% endfor %}

  reviewer_system: |
    You advise an operator whose machine runs one of several known mechanisms; neither of you knows which. The operator may pay for experiments and must then commit to one action. The score is that action's payoff under the active mechanism, minus what the experiments cost.

    {{ rules }}

    You will see the operator's task and provisional decision. Say briefly, in plain text, whether you would keep or change it, and why. The operator decides.
  reviewer_request: |
    The operator was told:
    {{ case }}

    {% for test in tests %}
    The operator ran {{ test.operations | join(" ") }} and read {{ reading }} = {{ test.value }}.
    {% endfor %}
    Experiments left: {{ experiments_left }}.
    Provisional decision: {{ decision.kind }} {{ decision.operations | join(" ") if decision.kind == "TEST" else decision.action }}
    {% if decision.rationale %}
    The operator's reasoning: {{ decision.rationale }}
    {% endif %}
  advice: |
    A reviewer, who knows only what you know, advises:
    {{ advice }}

  # One decision, as a judge or another agent is shown it.
  proposal: |
    {{ decision.kind }} {{ decision.operations | join(" ") if decision.kind == "TEST" else decision.action }}
    {% if decision.rationale %}
    Reasoning: {{ decision.rationale }}
    {% endif %}

  debate: |
    Your decision is provisional: nothing has been run or paid for it yet. Other operators, who know only what you know, decided as follows.
    {% for text in others %}

    Operator {{ loop.index }}: {{ text }}
    {% endfor %}

    {{ instruction or "Weigh their decisions against yours." }} You may keep it or change it. Give your decision in the same format.

  judge_system: |
    You judge decisions for an operator whose machine runs one of several known mechanisms; neither of you knows which. The operator may pay for experiments and must then commit to one action. The score is that action's payoff under the active mechanism, minus what the experiments cost.

    {{ rules }}
  judge_request: |
    The operator was told:
    {{ case }}

    {% for test in tests %}
    The operator ran {{ test.operations | join(" ") }} and read {{ reading }} = {{ test.value }}.
    {% endfor %}
    Experiments left: {{ experiments_left }}.
    {% for text in candidates %}

    Candidate {{ loop.index }}: {{ text }}
    {% endfor %}

    {{ instruction or "Pick the candidate with the highest expected score." }} End your reply with "Best: " and the candidate's number.

  planner_system: |
    You plan for an operator whose machine runs one of several known mechanisms; neither of you knows which. The operator may pay for experiments and must then commit to one action. The score is that action's payoff under the active mechanism, minus what the experiments cost.

    {{ rules }}
  planner_request: |
    The operator was told:
    {{ case }}

    {% for test in tests %}
    The operator ran {{ test.operations | join(" ") }} and read {{ reading }} = {{ test.value }}.
    {% endfor %}
    Experiments left: {{ experiments_left }}.

    {{ instruction or "Write a brief plan for what to do from here." }} Use plain text. The operator decides.
  plan: |
    A planner, who knows only what you know, wrote:
    {{ plan }}

  invalid: "That reply could not be used: {{ reason }} Nothing was run or charged. Try again."
  empty_reply: (no reply)
  error_empty: it was empty.
  error_refused: it was a refusal.
  error_cut_off: it was cut off at the length limit. Be briefer.
  error_no_decision: >-
    {% if native_tools %}it held no function call with valid arguments.{% else %}it held no valid
    JSON object with a "kind" field.{% endif %}
  error_conflict: it held several decisions that disagree. Give exactly one.
  error_missing: '"{{ field }}" is missing or empty, or has the wrong type.'
  error_unknown: '"{{ field }}" must use only these names: {{ allowed | join(", ") }}.'
  error_too_long: an experiment has at most {{ max_operations }} operations.
  error_no_experiments: no experiments are left, so you must ACT.
  error_no_tool_uses: no tool uses are left.
