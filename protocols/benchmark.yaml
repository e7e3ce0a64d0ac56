format: 1
extends: base
name: benchmark
version: 1
question: How many points does a model earn when it may pay for experiments before it acts?
blocks: 1

conditions:
  structured-planner: {}
