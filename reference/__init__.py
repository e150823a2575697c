"""Both networks as literal scalar loops, to be read beside docs/derivation.md.

Nothing here is optimised: no matrix products, no slices, no fastmath, no hoisted factors.
Nothing is cached on disk either, so the code that runs is always the code that you see.
"""
