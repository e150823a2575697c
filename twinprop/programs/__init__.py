"""Check a training program as it is, by replaying single passes of its loop.

`source` runs a script or notebook, and `scratch` keeps its writes away from its files. `loops`
catches the first passes of each loop, which `replay` can run again with other numbers in their
`slots`. `roles` tells parameters from caches and velocities, `rules` names the update rule and
recovers the gradient behind it, and `losses` finds what is descended among the `values` that a
pass computes. `judge` hands the result to the checker, and accuses only with a proof.
"""
