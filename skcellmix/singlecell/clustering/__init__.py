"""From coordinates to clusters, and from clusters to subclusters."""
