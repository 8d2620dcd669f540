"""The gap between two populations' means, credited to edges or features. See docs/gaps.md."""
