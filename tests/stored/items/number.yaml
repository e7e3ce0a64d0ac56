format: 1
name: number
task:
  items: items.jsonl
  prompt: "{{ question }}"
  target: answer
  scorer: number
fork: true
conditions:
  direct: {}
  critique: {review: true}
  vote: {stages: [{vote: 3}]}
