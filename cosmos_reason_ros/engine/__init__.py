"""One request in, one inference out."""
