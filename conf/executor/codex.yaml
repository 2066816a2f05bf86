# Codex ignores OPENAI_BASE_URL. For another server: executor.args=--config=openai_base_url=URL
defaults: [command, _self_]
model: null
command:
  - codex
  - exec
  - --model={model}
  - --json
  - --ephemeral
  - --skip-git-repo-check
  - --sandbox=workspace-write
  - --disable=omit_skill_descriptions
  - --config=skills.max_context_tokens=100000 # or it shortens a library's descriptions
  - --config=skills.bundled.enabled=false # one of them may be the skill, or its rival
  - --config=project_doc_max_bytes=100000000 # or it cuts AGENTS.md at 32 KB
  - --disable=apps # the account's connectors come with the login
  - --config=analytics.enabled=false # without the internet, each run waits 5 s for it
clean: [--disable=hooks, --disable=plugins, --disable=memories] # left out if you set inherit
output: codex
outage: '^\{"type":"error"'
install: [.agents/skills/, AGENTS.md]
override: AGENTS.override.md
check_offer: true
user_files:
  - ~/.agents/skills
  - ${oc.env:CODEX_HOME,'~/.codex'}/skills
  - ${oc.env:CODEX_HOME,'~/.codex'}/AGENTS.md
