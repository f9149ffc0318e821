"""Binding kernels to a schema and running them: what stands behind each call of a codec."""
