"""Caption scores and pictures of attention."""
