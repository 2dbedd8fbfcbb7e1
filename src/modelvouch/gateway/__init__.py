"""The HTTP edge: OpenAI's chat API in front of any endpoints."""
