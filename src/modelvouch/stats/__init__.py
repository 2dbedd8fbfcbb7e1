"""Statistical tests. Pure: numbers in, numbers out."""
