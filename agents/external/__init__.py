"""Measure an agent that knows nothing of planfirst, in worker processes and through a proxy."""
