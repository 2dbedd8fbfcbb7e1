"""Data and fitting for the head of the default bias classifier."""
