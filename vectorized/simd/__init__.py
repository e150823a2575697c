"""The compiled kernel behind vectorized.sgd. ../blocked.py is the same algorithm in plain NumPy.

descent.py        the forward pass, the backward pass and the step of a block
sparse_inputs.py  the first layer, when most pixels are background and can be skipped
layout.py         where each layer's numbers lie in memory
tiles.py          parts of a matrix that fit in registers, with their meaning in NumPy
arithmetic.py     a product and the sigmoid, on one tile
lowering.py       the functions of tiles.py as LLVM vector instructions
internals.py      every use of numba's private interface
"""
