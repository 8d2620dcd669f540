"""Splines, boosting and the caller's estimators, for mechanisms and approaches alike."""
