"""Fields, samplers, the renderer, and components that loss terms share."""
