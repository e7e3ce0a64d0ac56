programs: [codex]
install: npm install -g @openai/codex
# It takes the address only as a setting, and a login shell would lose PATH.
command:
  - sh
  - -c
  - >-
    exec codex exec --skip-git-repo-check -c model=gpt-5.4
    -c allow_login_shell=false -c web_search=disabled -c model_provider=dcf
    -c "model_providers.dcf={name='dcf',base_url='$OPENAI_BASE_URL',env_key='OPENAI_API_KEY'}" "$@"
  - codex
in_the_sandbox: -c sandbox_mode=danger-full-access
outside_the_sandbox: -c sandbox_mode=workspace-write
skills: [.agents/skills, .codex/skills]
instructions: [AGENTS.md, AGENTS.override.md]
