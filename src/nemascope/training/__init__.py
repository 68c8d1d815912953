"""Fitting, searching and stress-testing networks."""
