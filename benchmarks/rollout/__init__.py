"""Rollouts on simulated traffic, judged by the product's own gates."""
