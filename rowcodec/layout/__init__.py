"""Where a record's bytes go: plain arithmetic that yields offset tables."""
