"""A rollout, and the gateway around it, as people read them."""
