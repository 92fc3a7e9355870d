"""Run the grid within its budget, store it, analyse it and report it."""
