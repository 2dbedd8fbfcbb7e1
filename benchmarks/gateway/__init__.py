"""The gateway beside its peers, each alone on one core. Needs Linux, two cores, nginx and wrk."""
