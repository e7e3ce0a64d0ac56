format: 1
name: reuse
task: {items: items.jsonl, prompt: "{{ question }}", target: answer, scorer: number, sample: 3}
share: true
conditions:
  direct: {}
  checked: {review: {instruction: Check your work.}}
  vote: {stages: [{vote: 3}]}
  judged: {stages: [{best_of: 2}]}
  debate: {stages: [{debate: {agents: 2}}]}
contrasts: [checked - direct, vote - direct]
