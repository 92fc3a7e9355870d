"""Figures, computed from stored traces alone."""
