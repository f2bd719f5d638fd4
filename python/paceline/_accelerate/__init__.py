"""`paceline.vectorize`: running the envs that factories build in the fastest way that is exact."""
