"""Define an agent, and run it. This knows nothing of tasks, scores or grids."""
