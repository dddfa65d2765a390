"""English: what the device says, the wordings that it learns from, its word lists and its grammar."""
