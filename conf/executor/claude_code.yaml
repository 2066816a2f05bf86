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
clean: [--setting-sources=project] # left out if you set inherit
output: claude_code
outage: '^\{"type":"system","subtype":"api_retry"'
install: [.claude/skills/, .claude/rules/instructions.md] # a CLAUDE.md would hide each AGENTS.md
check_offer: true
user_files:
  - ${oc.env:CLAUDE_CONFIG_DIR,'~/.claude'}/skills
  - ${oc.env:CLAUDE_CONFIG_DIR,'~/.claude'}/rules
  - ${oc.env:CLAUDE_CONFIG_DIR,'~/.claude'}/plugins/cache
  - ${oc.env:CLAUDE_CONFIG_DIR,'~/.claude'}/CLAUDE.md
env:
  DISABLE_AUTOUPDATER: 1 # another version is another executor
  CLAUDE_CODE_DISABLE_AUTO_MEMORY: 1
  CLAUDE_CODE_DISABLE_BUNDLED_SKILLS: 1 # one of them may be the skill, or its rival
  ENABLE_CLAUDEAI_MCP_SERVERS: "false" # the account's connectors come with the login
  SLASH_COMMAND_TOOL_CHAR_BUDGET: 1000000 # or a library's later skills lose their descriptions
reports_cost: true
