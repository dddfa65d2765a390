"""From pixels to printed text, and from that text to what the wearer hears of it."""
