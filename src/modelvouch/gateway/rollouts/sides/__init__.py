"""Which side of a rollout a request is on."""
