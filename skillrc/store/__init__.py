"""The versioned records, and the study folder that holds them."""
