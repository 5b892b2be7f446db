"""Whole runs on the host: compiled iterations with progress, metrics, checkpoints and sharding around them."""
