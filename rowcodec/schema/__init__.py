"""What a record is: the type tree, and how it is derived, described and compared."""
