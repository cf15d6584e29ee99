"""From a field to a closed mesh in a file."""
