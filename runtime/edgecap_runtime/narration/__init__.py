"""Decides what to say and when, from observations, the wearer's commands and a clock. Nothing here does I/O."""
