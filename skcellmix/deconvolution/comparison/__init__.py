"""Compare groups of bulk samples: in their cell types' shares, and in their genes."""
