"""The two regressions of samples on a signature, in which rows are genes."""
