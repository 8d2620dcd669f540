"""What every method shares: frames, the model adapter, sampling and chunked work."""
