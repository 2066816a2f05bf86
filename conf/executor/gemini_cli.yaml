defaults: [command, _self_]
model: null
command:
  - gemini
  - --model={model}
  - --output-format=stream-json
  - --approval-mode=yolo
  - --skip-trust
output: gemini_cli
outage: '^Attempt \d+ failed'
install: [.gemini/skills/, GEMINI.md]
check_offer: true
user_files: [~/.gemini/skills, ~/.gemini/extensions, ~/.agents/skills, ~/.gemini/GEMINI.md]
