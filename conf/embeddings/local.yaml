_target_: skillrc.skills.embeddings.SentenceTransformer
model: sentence-transformers/all-MiniLM-L6-v2 # a Hugging Face name or a folder
