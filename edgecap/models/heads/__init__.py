"""The small models that read the encoder's features, beside the decoder."""
