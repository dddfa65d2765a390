"""Runs a bundle: its graphs, the backends, the beam search and the heads."""
