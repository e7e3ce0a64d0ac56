format: 1
name: my-coding-study
task:
  items: tasks.jsonl
  prompt: "{{ instruction }}"
  workspace: "tasks/{{ id }}/start" # The agent gets a fresh copy for every episode.
  scorer:
    check: [python, check.py] # It runs afterwards, on a copy of what the agent left.
    files: "tasks/{{ id }}/tests" # These are laid over that copy. The agent never has them.
    keep: [solution.py] # No other file of the agent's reaches the check.
    timeout: 60
  solution: "tasks/{{ id }}/solution" # Before any call, dcf proves that the check passes on it.
  target: solution # The simulated model answers with this. With a real model, delete it.
defaults:
  # Put your own agent here, or {preset: claude-code}. It gets the prompt on standard input.
  agent: {command: [python, agent.py]}
  simulated: {accuracy: 0.6, mend: 0.5, spoil: 0.05} # For trials without --model.
fork: true # Both conditions share each first attempt.
share: true # Later calls too are paid for once, wherever the requests are the same.
conditions:
  plain: {}
  checked: {review: {instruction: Check your work for mistakes.}}
contrasts: [checked - plain]
