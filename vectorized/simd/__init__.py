"""The compiled kernel behind vectorized.sgd. ../blocked.py is the same algorithm in plain NumPy.

descent.py       the forward pass, the backward pass and the later layers' steps
narrow_layer.py  a first layer of at most 32 units or inputs, in blocks of four samples
wide_layer.py    a wider first layer, in blocks of 32 samples
layout.py        where each layer's numbers lie in memory
tiles.py         parts of a matrix that fit in registers, with their meaning in NumPy
arithmetic.py    a product and the sigmoid, on one tile
lowering.py      the functions of tiles.py as LLVM vector instructions
internals.py     every use of numba's private interface
"""
