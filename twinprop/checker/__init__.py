"""Is this claim the gradient of this loss? docs/checker.md gives the method.

`check` runs the stages in turn. `preflight` and `quick` settle most gradients. For an array that
they leave in doubt, `search` goes on to `explore`, `confirm` and `locate`. All of these gather
evidence through `probes`, and `verdict` and `causes` are pure functions of that evidence.
"""
