_target_: skillrc.skills.embeddings.Endpoint
model: text-embedding-3-small
base_url: null
base_url_env: OPENAI_BASE_URL
default_base_url: https://api.openai.com/v1
api_key_env: OPENAI_API_KEY
