"""Reading row files: by row number, in batches and as a scan."""
