"""Message formats of the providers' protocols. Pure: text and values in, values out."""
