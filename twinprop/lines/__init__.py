"""From a wrong array to the line of source that made it so.

`instrument` makes the user's functions show each value that they compute, and `recorder` watches
or nudges those values. `adjoints` measures each forward value's true gradient, and `suspects` ranks
the lines of the backward pass that leave that truth. `repairs` tries small `edits` on them, and
`blame` puts the two kinds of evidence together.
"""
