"""Any model as a function of encoded rows, with its fast forms."""
