"""From ids, keywords and factories to envs."""
