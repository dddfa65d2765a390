"""Word vectors and sentence distances."""
