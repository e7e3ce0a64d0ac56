format: 1
extends: base
name: integrated-consequences
version: 1
question: Does showing a decision's consequences in a review step change net utility?
fork: true

conditions:
  neutral-review:
    review: {}
  integrated-consequences:
    review: {aids: [projection]}

contrasts:
  - compare: integrated-consequences - neutral-review
  - name: first-review decision value
    compare: integrated-consequences - neutral-review
    metric: first_review_value

reported:
  contrasts:
    integrated-consequences - neutral-review: {estimate: -0.39, interval: [-1.53, 0.80]}
    first-review decision value: {estimate: -0.088, interval: [-0.454, 0.402]}
  rates:
    delivery: {count: 170, of: 180}
