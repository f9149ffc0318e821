"""Arrow buffers as the source of the writer and the sink of the reader."""
