"""Backends over other backends: one made of several, and native envs in place of Python ones."""
