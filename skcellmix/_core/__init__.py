"""The floor under the three jobs: what they take in, and how they speak and work."""
