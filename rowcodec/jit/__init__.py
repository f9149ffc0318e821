"""A small typed layer over llvmlite. It knows nothing of rows."""
