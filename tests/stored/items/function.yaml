format: 1
name: function
task:
  items: items.jsonl
  prompt: "{{ question }}"
  target: answer
  scorer: score.py:score
fork: true
conditions:
  direct: {}
  critique: {review: true}
