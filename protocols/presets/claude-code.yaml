programs: [claude]
install: npm install -g @anthropic-ai/claude-code
# Bare `-p` denies the shell and still exits with 0. Web search could find a task's fix.
command: >-
  env CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
  claude -p --permission-mode acceptEdits --allowedTools Bash,Skill
  --disallowedTools WebSearch,WebFetch
skills: [.claude/skills]
instructions: [CLAUDE.md, CLAUDE.local.md, .claude/CLAUDE.md, .claude/rules, AGENTS.md]
