"""Rust envs on Rust threads."""
