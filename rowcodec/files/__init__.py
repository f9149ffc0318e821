"""Row files and datasets. docs/file-format.md describes the bytes."""
