"""Metrics, the run folder, and the report."""
