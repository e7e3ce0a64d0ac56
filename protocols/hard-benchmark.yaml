format: 1
extends: benchmark
name: hard-benchmark
version: 2
question: How many points does a model earn when the best experiment is long and hard to find?
blocks: 5

# A block is 24 episodes on a fresh machine. Optimal play leads by 12 points both all play of up to
# five operations, and the best of 1,000 random experiments.
environment:
  generate: {search_lead: 12, each_block: true}
