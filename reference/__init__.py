"""Both networks as literal scalar loops, to be read beside docs/derivation.md.

differences.py measures the slopes that their derivatives are tested against.
Nothing here is optimised: no matrix products, no slices, no fastmath, no hoisted factors.
"""
