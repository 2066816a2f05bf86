# Needs the hosted extra.
_target_: skillrc.executors.hosted.HostedChat
provider: aws
model: global.anthropic.claude-haiku-5-5
tokenizer: o200k_base # an approximation: the service counts in its own way
base_url: null
base_url_env: AWS_ENDPOINT_URL_BEDROCK_RUNTIME
region: null # AWS_REGION, or your profile's
api_key_env: AWS_BEARER_TOKEN_BEDROCK
needs_key: false # without one, your AWS credentials sign each call
temperature: 0
reasoning_effort: none # off, or as low as the model allows
max_tokens: auto # what the environment calls for
timeout: auto # 120 s, and longer for long replies
