"""Captures: reading them, bounding them, and drawing rays from them."""
