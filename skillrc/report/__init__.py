"""A report as one typed model, and its renderers. No kind of study is known here."""
