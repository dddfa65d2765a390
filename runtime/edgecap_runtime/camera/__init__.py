"""Where pixels come from, and which frames are worth encoding."""
