"""A bundled suite that is built to have a content effect."""
