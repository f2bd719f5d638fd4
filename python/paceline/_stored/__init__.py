"""Stored data: its envelopes and versions, and the readers of older formats."""
