"""From a wrong array to the line of source that made it so.

`instrument` makes the user's functions show each value that they compute, and `recorder` watches
or nudges those values. `adjoints` measures each forward value's true gradient, and `blame` looks
for the first line of the backward pass that leaves that truth.
"""
