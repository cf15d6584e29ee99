"""Cues computed from other cues: photometric stereo and normal integration."""
