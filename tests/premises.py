"""Plain differences, with which a test confirms that its code is as right or wrong as it says."""

from operator import attrgetter

import numpy as np

from twinprop import check_layer


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def central(loss, array, h=1e-6):
    """Return the slopes of loss() by an array that it reads."""
    slopes = np.zeros(array.shape)
    for i in np.ndindex(array.shape):
        kept = array[i]
        array[i] = kept + h
        up = loss()
        array[i] = kept - h
        down = loss()
        array[i] = kept
        slopes[i] = (up - down) / (2 * h)
    return slopes


def differences(f, at):
    at = np.array(at, float)
    return central(lambda: f(at.copy()), at)


def matches(claimed, true):
    return np.shape(claimed) == true.shape and np.allclose(claimed, true, 1e-5, 1e-7)


def is_gradient(loss, arrays, claims):
    return all(matches(c, central(loss, a)) for a, c in zip(arrays, claims, strict=True))


def is_true(make, x, weight, claim):
    """Is `claim(layer, what backward returned)` the gradient of `weight`, or else of x?"""

    def outputs_of(layer, x):
        result = layer.forward(x)
        return result if isinstance(result, tuple) else (result,)

    layer = make()
    upstream = [normal(*np.shape(o), seed=9 + n) for n, o in enumerate(outputs_of(layer, x))]
    claimed = claim(layer, layer.backward(*upstream))

    def loss(value):
        fresh = make()
        if weight:
            setattr(fresh, weight, value)
        outputs = outputs_of(fresh, x if weight else value)
        return sum((u * o).sum() for u, o in zip(upstream, outputs, strict=True))

    return matches(claimed, differences(loss, attrgetter(weight)(make()) if weight else x))


def judge(Layer, x, weight=None, claim=lambda layer, result: result, bad=("wrong",)):
    """Layer(False) must be right, and Layer(True), which has the slip, must not."""
    assert is_true(lambda: Layer(False), x, weight, claim)
    assert not is_true(lambda: Layer(True), x, weight, claim)
    check_layer(Layer(False), x).require()
    slipped = check_layer(Layer(True), x)
    assert slipped.verdict in bad, str(slipped)
