"""Tools that answer many requests in one run, for `ask` and `eval`."""
