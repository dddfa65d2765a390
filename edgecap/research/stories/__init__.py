"""Stories from sequences of photos."""
