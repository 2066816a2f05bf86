# Needs the hosted extra.
_target_: skillrc.executors.hosted.HostedChat
provider: google
model: gemini-3.5-flash-lite
tokenizer: o200k_base # an approximation: the service counts in its own way
base_url: null
base_url_env: GOOGLE_GEMINI_BASE_URL
default_base_url: https://generativelanguage.googleapis.com
api_key_env: GEMINI_API_KEY
temperature: 0
reasoning_effort: none # off, or as low as the model allows
max_tokens: auto # what the environment calls for
timeout: auto # 120 s, and longer for long replies
