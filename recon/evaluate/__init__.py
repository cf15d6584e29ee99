"""Scoring a mesh against a capture's ground truth."""
