"""Results as terminal text, JSON, CSV and HTML. Nothing here computes a statistic."""
