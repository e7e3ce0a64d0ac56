format: 1
name: looks
task: {items: items.jsonl, prompt: "{{ question }}", target: answer, scorer: number}
share: true
looks: 2
conditions:
  direct: {}
  checked: {review: {instruction: Check your work.}}
contrasts: [checked - direct]
