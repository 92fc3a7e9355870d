"""Read what a reply says. Agents and scorers both need to."""
