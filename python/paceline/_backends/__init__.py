"""Where envs run. No backend imports another."""
