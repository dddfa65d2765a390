"""The small graphs that read the encoder's features, on the CPU beside either backend."""
