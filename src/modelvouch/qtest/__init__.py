"""Ventor QTest's configs and result files, as an edge over `audit`."""
