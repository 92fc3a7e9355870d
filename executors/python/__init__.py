"""Run the Python that a model writes, in pydantic-monty: a plan's expressions, and whole scripts."""
