format: 1
name: rescored
task: {items: items.jsonl, prompt: "{{ question }}", target: answer, scorer: "score.py:score", sample: 3}
fork: true
conditions:
  direct: {}
  checked: {review: {instruction: Check your work.}}
contrasts: [checked - direct]
