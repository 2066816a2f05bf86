# Any agent program. docs/agents.md explains each key.
_target_: skillrc.executors.programs.program.Command
command: null # the prompt goes to standard input, unless {prompt} or {prompt_file} is used
install: prompt # or a file such as AGENTS.md, or a skills folder such as .agents/skills/
whole_skill: true # a skills folder gets all of the skill's files, and a control no working script
sandbox: auto # bubblewrap on Linux, seatbelt on macOS; none marks the study. See docs/sandbox.md
timeout: 1800 # seconds
tokenizer: o200k_base # that controls are matched under
retries: 1 # each is a whole run
backoff: 10
