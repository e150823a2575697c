"""Timings. docs/performance.md gives the commands and the results."""
