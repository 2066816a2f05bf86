_target_: skillrc.executors.local.LocalModel
model: HuggingFaceTB/SmolLM2-135M-Instruct # a Hugging Face name or a folder
revision: null
tokenizer: null # the model's own
choose: true # among the admissible answers; false lets it write freely
max_tokens: auto # what the environment calls for
price: {input: 0, output: 0}
job_concurrency: 1
