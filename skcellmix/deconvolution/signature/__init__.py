"""Build a signature from labelled cells."""
