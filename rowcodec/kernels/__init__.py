"""The one row writer and the one row reader, and the sources and sinks that plug into them."""
