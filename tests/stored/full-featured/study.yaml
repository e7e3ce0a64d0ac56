format: 1
name: full-featured
blocks: 2
replies: tools
fork: true
environment: {generate: {mechanisms: 3, each_block: true}}
extensions:
  survivors: extensions.py:Survivors
  quote: extensions.py:Quote
defaults: {tools: [quote]}
conditions:
  plain: {}
  advised:
    review: {aids: [survivors, projection], reviewer: self}
contrasts: [advised - plain]
