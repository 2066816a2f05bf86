"""Model servers that a study starts for itself."""
