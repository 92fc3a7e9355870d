"""`planfirst tune`: search for better definitions on open tasks, and prove them on sealed ones."""
