"""Credit on the words or sentences of a text."""
