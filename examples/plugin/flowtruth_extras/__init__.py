"""One module for each entry point, so that a command loads only what it needs."""
