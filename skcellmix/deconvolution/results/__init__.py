"""From a regressor's weights to fractions that are calibrated, judged and given intervals."""
