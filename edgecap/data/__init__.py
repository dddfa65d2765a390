"""Caption sets and the feature cache."""
