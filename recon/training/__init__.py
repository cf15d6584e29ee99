"""One run, from a capture to a folder of results."""
