format: 1
name: failed-review
blocks: 1
fork: true
conditions:
  plain: {}
  reviewed: {review: {aids: [projection]}}
contrasts: [reviewed - plain]
