"""A pool of Python objects, of which those that are wholly known step in native pools."""
