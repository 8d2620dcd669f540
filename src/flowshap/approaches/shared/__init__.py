"""What several approaches are built from."""
