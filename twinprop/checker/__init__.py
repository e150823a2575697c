"""Is this claim the gradient of this loss? docs/checker.md gives the method.

`evaluator` calls the user's code. `preflight`, `glance` and `search` gather evidence with it.
`verdict` and `causes` are pure functions of that evidence, and `check` runs them in turn.
"""
