# Needs the hosted extra.
_target_: skillrc.executors.hosted.HostedChat
provider: anthropic
model: claude-haiku-5-5
tokenizer: o200k_base # an approximation: the service counts in its own way
base_url: null
base_url_env: ANTHROPIC_BASE_URL
default_base_url: https://api.anthropic.com
api_key_env: ANTHROPIC_API_KEY
temperature: 0
reasoning_effort: none # off, or as low as the model allows
max_tokens: auto # what the environment calls for
timeout: auto # 120 s, and longer for long replies
