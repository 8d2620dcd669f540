"""Forecasts, as models of a table of lags."""
