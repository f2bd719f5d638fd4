"""The vector interface and its rules, which every backend shares."""
