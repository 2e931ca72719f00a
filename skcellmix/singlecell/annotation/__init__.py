"""From clusters to the genes that tell what they are."""
