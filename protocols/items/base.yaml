# The wording and settings that a protocol with a `task` starts from.
# Each stage, and the scorer `judge`, brings the rest of its wording.
# These templates are part of each such protocol's hash, so they do not change within format 1.
format: 1
name: base
blocks: 1
replies: text

prompts:
  empty_reply: (no reply)
  proposal: "{{ task.reply }}"
