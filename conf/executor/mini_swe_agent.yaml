defaults: [command, _self_]
model: null # as LiteLLM names it, such as openai/gpt-4o-mini
command:
  - mini
  - --model={model}
  - --task={prompt}
  - --output={report}
  - --yolo
  - --exit-immediately
output: mini_swe_agent
outage: '^Retrying .* seconds as it raised'
install: prompt # it reads no instruction file unless a task tells it to
env:
  MSWEA_CONFIGURED: "true" # or it asks questions at its first start
reports_cost: true
