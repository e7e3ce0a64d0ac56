format: 1
name: judge
task:
  items: items.jsonl
  prompt: "{{ question }}"
  target: answer
  scorer: judge
fork: true
conditions:
  direct: {}
  critique: {review: true}
