"""Endpoints, the embedded model, tokens and prices."""
