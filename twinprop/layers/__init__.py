"""check_layer. A layer's parts are told apart by what they do when they are nudged.

A weight is what moves the output (`passes`). The upstream gradient is the argument in which the
backward pass is linear (`calls`, `candidates`). A gradient is what agrees with the measured slopes
(`matching`, `scaling`). `omissions` then makes sure that nothing was left out.
"""
