defaults: [command, _self_]
model: null
command:
  - claude
  - --print
  - --model={model}
  - --output-format=stream-json
  - --verbose
  - --no-session-persistence
  - --permission-mode=acceptEdits
  - --allowedTools=Bash,Skill
output: claude_code
outage: '^\{"type":"system","subtype":"api_retry"'
install: [.claude/skills/, CLAUDE.md]
user_files:
  - ${oc.env:CLAUDE_CONFIG_DIR,'~/.claude'}/skills
  - ${oc.env:CLAUDE_CONFIG_DIR,'~/.claude'}/rules
  - ${oc.env:CLAUDE_CONFIG_DIR,'~/.claude'}/plugins/cache
  - ${oc.env:CLAUDE_CONFIG_DIR,'~/.claude'}/CLAUDE.md
env:
  DISABLE_AUTOUPDATER: 1 # another version is another executor
  CLAUDE_CODE_DISABLE_AUTO_MEMORY: 1
reports_cost: true
