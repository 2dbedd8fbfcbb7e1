"""Carrying OpenAI's requests to other protocols, and their replies back."""
