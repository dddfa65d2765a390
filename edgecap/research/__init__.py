"""Experiments beside the product. Only the command line imports them."""
