"""Writing row files: from tables and records to pages, and from a draft to its name."""
