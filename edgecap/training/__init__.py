"""From photos and captions to a checkpoint."""
