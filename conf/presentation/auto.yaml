# as_written for a document or a Python object, and bm25 for a pool.
