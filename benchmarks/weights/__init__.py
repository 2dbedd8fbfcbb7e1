"""Real weights run in PyTorch. Needs `benchmarks/requirements-weights.txt`."""
