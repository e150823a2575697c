"""The user's Python objects: what they hold, how they are called, and how to put them back.

`parts` defines an object's parts, once. `walk` follows them to everything that a function can
reach, `tree` takes nested containers apart and rebuilds them, and `snapshot` saves and restores.
"""
