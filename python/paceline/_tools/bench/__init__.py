"""Timing vector envs against each other, for `paceline bench` and `benches/`."""
