"""What agents call, and the faults that wrap it."""
