"""Telling other systems what is going on."""
