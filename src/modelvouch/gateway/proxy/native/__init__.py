"""The parts of a request's way that differ for a client of Messages or Responses."""
