"""The benchmark suite. `python -m benches --help` lists its parts."""
