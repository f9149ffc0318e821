"""Other file formats as streams of Arrow tables."""
