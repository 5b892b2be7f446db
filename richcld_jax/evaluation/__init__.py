"""Measuring what a run has learned: probes, the training report, and playing a policy."""
