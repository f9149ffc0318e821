"""Views: reading and updating a row's values where they lie."""
