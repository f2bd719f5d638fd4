"""The `paceline` command, with its benchmark and its check against the references."""
