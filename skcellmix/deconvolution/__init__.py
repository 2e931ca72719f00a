"""Cell-type fractions of bulk samples."""
