format: 1
name: my-repository
margin: 0.1 # A difference under 10 percentage points counts as none.
task:
  items: tasks.jsonl # A line for each commit. Reword a message, or delete its line.
  prompt: |-
    {{ message }}
    {% if names %}

    The tests will use these new names: {{ names | join(", ") }}.
    {% endif %}
  workspace: WORKSPACE
  commit: commit # The agent starts from the parent, and is checked by the commit's tests.
  ignored: ignored # What a task takes from your checkout, since git does not have it.
  scorer:
    check: CHECK
  network: false # So that an agent cannot download the fix.
defaults:
  agent: AGENT
share: true # Conditions get the same replies until their requests differ.
CONDITIONS
