"""Tests of a capture against itself, for the wrong conventions that would train into a bad mesh: docs/checks.md."""
