"""The caller's frames as one float matrix, and back."""
