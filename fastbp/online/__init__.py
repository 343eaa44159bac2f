"""Learning from a stream, one sample at a time."""
