"""The one fact that was asked for. It is quoted and never composed, so it cannot be invented."""
