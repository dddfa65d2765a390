"""The pretrained image encoders."""
