"""Both networks as literal scalar loops, to be read beside docs/derivation.md.

Nothing here is optimised: no matrix products, no slices, no fastmath, no hoisted factors.
"""
