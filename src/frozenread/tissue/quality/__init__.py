"""The quality gate: detection of regions that cannot be assessed."""
