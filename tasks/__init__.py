"""Suites: questions, worked examples, scorers and environments."""
