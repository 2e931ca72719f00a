"""Build a signature from labelled cells, and read what its table says of itself."""
