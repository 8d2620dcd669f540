"""Smooth models of a whole conditional distribution, fitted by penalised likelihood."""
