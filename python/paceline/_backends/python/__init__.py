"""Python envs, in this process, on threads or in worker processes."""
