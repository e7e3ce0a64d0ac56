format: 1
extends: benchmark
name: hard-benchmark
version: 1
question: How many points does a model earn when the best experiment is long and hard to find?
blocks: 5

# A block is ten episodes on a fresh machine. Its best experiment has nine operations, and leads
# all shorter play by 7 points or more.
environment:
  generate: {depth: 9, lead: 7, each_block: true}
