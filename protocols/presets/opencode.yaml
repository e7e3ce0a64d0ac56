# It loads a skill with ripgrep, which it would otherwise download in every episode.
programs: [opencode, rg]
install: npm install -g opencode-ai, and install ripgrep
command:
  - env
  - 'OPENCODE_CONFIG_CONTENT={"model": "openai/gpt-5.4", "provider": {"openai": {"options": {"baseURL": "{env:OPENAI_BASE_URL}"}}}}'
  - OPENCODE_DISABLE_MODELS_FETCH=1
  - OPENCODE_DISABLE_AUTOUPDATE=1
  - opencode
  - run
  - --title
  - task
skills: [.opencode/skills, .agents/skills, .claude/skills]
instructions: [AGENTS.md, CLAUDE.md]
