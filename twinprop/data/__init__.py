"""Readers for digits as people have them. docs/data.md lists the formats and limits."""
