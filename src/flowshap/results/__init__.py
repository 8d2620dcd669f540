"""The results that users hold. They need neither the model nor the data."""
