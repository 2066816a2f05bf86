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
output: codex
outage: '^\{"type":"error"'
install: [.agents/skills/, AGENTS.md]
user_files:
  - ~/.agents/skills
  - ${oc.env:CODEX_HOME,'~/.codex'}/skills
  - ${oc.env:CODEX_HOME,'~/.codex'}/AGENTS.md
