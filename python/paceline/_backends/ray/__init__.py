"""Pools of native or Python envs, spread over the actors of a Ray cluster."""
