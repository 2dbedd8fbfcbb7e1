"""The only HTTP client: provider quirks, retries, quota and prices."""
