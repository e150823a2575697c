"""A jax.custom_vjp. The bug: the square's derivative has lost its 2."""

import jax
import jax.numpy as jnp

from twinprop import check_autodiff


def make_bump(fixed):
    @jax.custom_vjp
    def bump(x):
        return jnp.exp(-(x**2))

    def backward(x, upstream):
        return (upstream * bump(x) * (-2 * x if fixed else -x),)  # the bug

    bump.defvjp(lambda x: (bump(x), x), backward)
    return bump


x = jnp.linspace(-1.0, 2.0, 6)
print(check_autodiff(make_bump(fixed=False), x))
print("\nFixed:", check_autodiff(make_bump(fixed=True), x).verdict)
