"""Stand-ins for other libraries. Each follows the library that it replaces."""
