"""A blinded audit whose protocol is fixed first and whose samples are spread over days."""
