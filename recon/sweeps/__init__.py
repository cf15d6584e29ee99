"""Running every combination of objects, methods, view counts and seeds that a file lists."""
