"""Finite differences, verdicts and diagnosis. Nothing here knows about networks.

docs/checker.md gives the method and the reason for each constant.
"""
