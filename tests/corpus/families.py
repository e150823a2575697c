"""Labelled gradients from other model families: attention, gated cells, convolutions,
likelihoods, ODE fits and factorisations.

A case has "f32" in its name exactly when its loss is computed in float32. A `fault` switches
on one mistake in the backward pass.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .case import Case
from .classic import (
    Model,
    _buffered,
    _case,
    _exchanged,
    _float32_inside,
    _log_softmax,
    _sigmoid,
    _spoiled,
    rescaled,
    times,
)


def _draws(seed, dtype=np.float64):
    rng = np.random.default_rng(seed)
    return rng, lambda *shape, scale=1.0: rng.normal(0, scale, shape).astype(dtype)


def _attention(seed, d=6, *, dtype=np.float64, fault=None):
    """One causal head."""
    _, normal = _draws(seed, dtype)
    x, y = normal(7, d), normal(7, d)
    mask = np.triu(np.full((7, 7), -1e9, dtype), 1)

    def forward(p):
        q, k, v = (x @ p[name] for name in ("Wq", "Wk", "Wv"))
        a = np.exp(_log_softmax(q @ k.T / d**0.5 + mask))
        return q, k, v, a, a @ v - y

    def grad(p):
        q, k, v, a, error = forward(p)
        da = error @ v.T
        ds = a * (1 - a) * da if fault == "diagonal" else a * (da - (a * da).sum(1, keepdims=True))
        ds = ds / (1 if fault == "unscaled" else d**0.5)
        dk = (ds if fault == "keys" else ds.T) @ q
        return {"Wq": x.T @ ds @ k, "Wk": x.T @ dk, "Wv": x.T @ a.T @ error}

    params = {name: normal(d, d, scale=d**-0.5) for name in ("Wq", "Wk", "Wv")}
    return Model(lambda p: (forward(p)[-1] ** 2).sum() / 2, grad, params)


def _lstm(seed, steps=6, n=5, *, dtype=np.float64, fault=None):
    _, normal = _draws(seed, dtype)
    xs, y = normal(steps, 3), normal(n)

    def forward(p):
        h, c, tape = np.zeros(n, dtype), np.zeros(n, dtype), []
        for x in xs:
            joined = np.concatenate([x, h])
            z = joined @ p["W"] + p["b"]
            (i, f, o), u = _sigmoid(z[: 3 * n]).reshape(3, n), np.tanh(z[3 * n :])
            tape.append((joined, i, f, o, u, c, c := f * c + i * u))
            h = o * np.tanh(c)
        return tape, h - y

    def grad(p):
        tape, dh = forward(p)
        dc, g = 0, {name: np.zeros_like(a) for name, a in p.items()}
        for joined, i, f, o, u, before, c in reversed(tape):
            dc = dc + dh * o * (1 - np.tanh(c) ** 2)
            gates = dc * u * i * (1 - i), dc * before * f * (1 - f), dh * np.tanh(c) * o * (1 - o)
            dz = np.concatenate([*gates, dc * i * (1 - u**2)])
            g["W"] += np.outer(joined, dz)
            g["b"] += dz
            dh, dc = (p["W"] @ dz)[3:], dc * (1 if fault == "no_forget" else f)
        return g

    params = {"W": normal(3 + n, 4 * n, scale=0.4), "b": normal(4 * n, scale=0.2)}
    return Model(lambda p: (forward(p)[1] ** 2).sum() / 2, grad, params)


def _convolution(seed, side=8, *, dtype=np.float64, blank=False, fault=None):
    """Convolution, ReLU, 2 x 2 max pooling and a linear classifier."""
    rng, normal = _draws(seed, dtype)
    x, y, half = (
        normal(4, side, side),
        np.eye(3, dtype=dtype)[rng.integers(3, size=4)],
        side // 2 - 1,
    )
    params = {"K": normal(3, 3, 4, scale=0.4), "c": normal(4, scale=0.1)}
    params["W"] = normal(4 * half**2, 3, scale=0.5 / half)
    if blank:
        x[0], params["c"][:] = 0, 0
    patches = sliding_window_view(x, (3, 3), axis=(1, 2))

    def forward(p):
        a = np.maximum(np.tensordot(patches, p["K"]) + p["c"], 0).reshape(4, half, 2, half, 2, 4)
        top = a.max(axis=(2, 4), keepdims=True)
        return a, top, _log_softmax(top.reshape(4, -1) @ p["W"])

    def grad(p):
        a, top, logs = forward(p)
        delta = (np.exp(logs) - y) / 4
        route = 0.25 if fault == "mean_pool" else a == top
        dz = (delta @ p["W"].T).reshape(top.shape) * route * (a > 0)
        dz = dz.reshape(4, 2 * half, 2 * half, 4)
        dk = np.einsum("nhwij,nhwf->ijf", patches, dz)
        return {"K": dk, "c": dz.sum(axis=(0, 1, 2)), "W": top.reshape(4, -1).T @ delta}

    return Model(lambda p: -(y * forward(p)[2]).sum() / 4, grad, params)


def _mixture(seed, *, centre=0.0, fault=None):
    """Negative log likelihood of three Gaussians."""
    _, normal = _draws(seed)
    x = centre + normal(60, 1, scale=2)

    def forward(p):
        z = (x - p["mean"]) / np.exp(p["log_sd"])
        prior = _log_softmax(p["logit"][None])
        return z, prior, prior - z**2 / 2 - p["log_sd"]

    def grad(p):
        z, prior, joint = forward(p)
        r, sd = np.exp(_log_softmax(joint)), np.exp(p["log_sd"])
        return {
            "mean": -(r * z).sum(0) / sd,
            "log_sd": (r * (1 - z**2)).sum(0) / (sd if fault == "no_chain" else 1),
            "logit": (np.exp(prior) * (fault != "no_normaliser") - r).sum(0),
        }

    params = {"mean": centre + normal(3), "log_sd": normal(3, scale=0.3), "logit": normal(3)}
    return Model(lambda p: -np.logaddexp.reduce(forward(p)[2], axis=1).sum(), grad, params)


def _gaussian_process(seed, noise=0.1, fault=None):
    """Marginal likelihood through a Cholesky factor, which raises outside its domain."""
    _, normal = _draws(seed)
    x = normal(15)
    y, squares = np.sin(2 * x) + normal(15, scale=noise**0.5), np.subtract.outer(x, x) ** 2

    def kernel(p):
        signal = np.exp(-squares / (2 * p["length"] ** 2))
        return signal, signal + p["noise"] * np.eye(15)

    def loss(p):
        factor = np.linalg.cholesky(kernel(p)[1])
        return (np.linalg.solve(factor, y) ** 2).sum() / 2 + np.log(np.diag(factor)).sum()

    def grad(p):
        signal, k = kernel(p)
        alpha = np.linalg.solve(k, y)
        dk = (np.linalg.inv(k) * (fault != "no_determinant") - np.outer(alpha, alpha)) / 2
        return {"length": (dk * signal * squares).sum() / p["length"] ** 3, "noise": np.trace(dk)}

    return Model(loss, grad, {"length": np.array(0.8), "noise": np.array(noise)})


def _pendulum(seed, steps=200, fault=None):
    """A damped pendulum under Euler's method, with its discrete adjoint."""
    _, normal = _draws(seed)
    observed, dt = normal(steps, scale=0.3), 0.02

    def forward(p):
        states = [p["start"]]
        for _ in range(steps):
            angle, speed = states[-1]
            force = -p["rates"][0] * np.sin(angle) - p["rates"][1] * speed
            states.append(states[-1] + dt * np.array([speed, force]))
        return np.array(states)

    def grad(p):
        states, adjoint, rates = forward(p), np.zeros(2), np.zeros(2)
        for t in reversed(range(steps)):
            adjoint[0] += states[t + 1, 0] - observed[t]
            angle, speed = states[t + (fault == "late_state")]
            rates -= dt * adjoint[1] * np.array([np.sin(angle), speed])
            jacobian = np.array([[0, 1], [-p["rates"][0] * np.cos(angle), -p["rates"][1]]])
            adjoint = adjoint + dt * adjoint @ jacobian
        return {"rates": rates, "start": adjoint}

    params = {"rates": np.array([9.8, 0.3]), "start": np.array([1.2, 0.0])}
    return Model(lambda p: ((forward(p)[1:, 0] - observed) ** 2).sum() / 2, grad, params)


def _decay_curve(*, exact=False):
    """An exponential fit in SI units: nanoamperes and megahertz."""
    t = np.linspace(0, 2e-6, 30)
    y = 3e-9 * np.exp(-2e6 * t)

    def residual(p):
        return p["size"] * np.exp(-p["rate"] * t) + p["floor"] - y

    def grad(p):
        r, e = residual(p), np.exp(-p["rate"] * t)
        return {"size": r @ e, "rate": -p["size"] * (r * t) @ e, "floor": r.sum()}

    size, rate = (3e-9, 2e6) if exact else (2e-9, 1.4e6)
    params = {"size": np.array(size), "rate": np.array(rate), "floor": np.array(0.0)}
    return Model(lambda p: (residual(p) ** 2).sum() / 2, grad, params)


def _factorisation(seed, users=90, *, l2=0.02, dtype=np.float64, fault=None):
    """Embeddings looked up by index, under Huber's loss."""
    rng, normal = _draws(seed, dtype)
    u, v, y = rng.integers(users, size=120), rng.integers(12, size=120), normal(120)

    def residual(p):
        return (p["U"][u] * p["V"][v]).sum(1) - y

    def loss(p):
        r = np.abs(residual(p))
        return np.where(r < 1, r**2 / 2, r - 0.5).sum() + l2 / 2 * (p["U"] ** 2).sum()

    def grad(p):
        r = np.clip(residual(p), -1, 1)[:, None]
        g = {"U": p["U"] * (0 if fault == "no_decay" else l2), "V": np.zeros_like(p["V"])}
        np.add.at(g["V"], v, r * p["U"][u])
        if fault == "repeats_lost":
            g["U"][u] += r * p["V"][v]
        else:
            np.add.at(g["U"], u, r * p["V"][v])
        return g

    return Model(loss, grad, {"U": normal(users, 8, scale=0.5), "V": normal(12, 8, scale=0.5)})


def _poisson(seed, *, guard=0.0, at_zero=False):
    """Poisson regression. `guard` is an epsilon inside the log that the gradient ignores."""
    rng, normal = _draws(seed)
    x, y = normal(50, 40, scale=0.3), rng.poisson(3, 50)

    def loss(p):
        mean = np.exp(x @ p["w"] + p["b"])
        return (mean - y * np.log(mean + guard)).mean()

    def grad(p):
        delta = (np.exp(x @ p["w"] + p["b"]) - y) / 50
        return {"w": x.T @ delta, "b": delta.sum()}

    return Model(loss, grad, {"w": normal(40, scale=0.3) * (not at_zero), "b": np.array(0.0)})


def _entropy(least):
    """Negative entropy of a hundred probabilities, the smallest of them `least`."""
    p = np.linspace(0.001, 0.02, 100)
    p[7] = least

    def loss(p):
        return (p["p"] * np.log(np.where(p["p"] == 0, 1, p["p"]))).sum()

    return Model(loss, lambda p: {"p": np.log(p["p"]) + 1}, {"p": p})


def _sparse_coding(seed):
    """A large L1-penalised array, half of it exactly zero."""
    rng, normal = _draws(seed)
    d, y = normal(20, 30), normal(20, 40)

    def loss(p):
        return ((d @ p["Z"] - y) ** 2).sum() / 2 + 0.5 * np.abs(p["Z"]).sum()

    def grad(p):
        return {"Z": d.T @ (d @ p["Z"] - y) + 0.5 * np.sign(p["Z"])}

    return Model(loss, grad, {"Z": normal(30, 40) * (rng.random((30, 40)) < 0.5)})


def cases(seed=0) -> list[Case]:
    """Build every case afresh. The labels hold for any seed."""
    f32, s = np.float32, seed
    return [
        _case("attention", _attention(s)),
        _case("attention_wide", _attention(s, 32)),
        _case("attention_f32", _attention(s, dtype=f32)),
        _case("lstm", _lstm(s)),
        _case("lstm_long", _lstm(s, 40, 3)),
        _case("lstm_f32_inside", _float32_inside(_lstm(s, dtype=f32))),
        _case("convolution", _convolution(s)),
        _case("convolution_large", _convolution(s, 24)),
        _case("convolution_f32", _convolution(s, dtype=f32)),
        _case("mixture", _mixture(s)),
        _case("mixture_far_from_origin", _mixture(s, centre=1e6)),
        _case("gaussian_process", _gaussian_process(s)),
        _case("gaussian_process_ill_conditioned", _gaussian_process(s, 1e-7)),
        _case("pendulum", _pendulum(s, 60)),
        _case("decay_curve", _decay_curve()),
        _case("decay_curve_exact_fit", _decay_curve(exact=True)),
        _case("factorisation", _factorisation(s)),
        _case("factorisation_unused_rows", _factorisation(s, 400, l2=0)),
        _case("factorisation_f32", _factorisation(s, dtype=f32)),
        _case("poisson_guarded_log", _poisson(s, guard=1e-12)),
        _case("poisson_at_zero", _poisson(s, at_zero=True)),
        _case("poisson_offset", rescaled(_poisson(s), 1e3, 1e11)),
        _case("entropy_near_edge", _entropy(1e-9)),
        _case("entropy_on_edge", _entropy(0.0), decidable=False),
        _case("convolution_on_kink", _convolution(s, blank=True), decidable=False),
        _case("sparse_coding_on_kinks", _sparse_coding(s), decidable=False),
        _case("attention_unscaled", _attention(s, fault="unscaled"), "Wq Wk", "scale"),
        _case("attention_diagonal_softmax", _attention(s, fault="diagonal"), "Wq Wk"),
        _case("attention_keys_not_transposed", _attention(s, fault="keys"), "Wk"),
        _case("attention_swapped", _exchanged(_attention(s, 32), "Wq", "Wk"), "Wq Wk", "swapped"),
        _spoiled("attention_wide_transposed", _attention(s, 32), np.transpose, "Wv", "transposed"),
        _spoiled("attention_f32_one_percent", _attention(s, dtype=f32), times(1.01), "Wk", "scale"),
        _case("lstm_no_forget", _lstm(s, fault="no_forget"), "W b"),
        _spoiled("lstm_gate_skipped", _lstm(s), times(0, np.s_[..., 5:10]), "W b", "partial"),
        _case("lstm_not_reset", _buffered(_lstm(s), ["W"]), "W", "stale"),
        _spoiled("lstm_f32_negated", _lstm(s, dtype=f32), np.negative, "b", "sign"),
        _case("convolution_mean_pool", _convolution(s, fault="mean_pool"), "K c"),
        _spoiled("convolution_flipped", _convolution(s), lambda g: g[::-1, ::-1], "K", None),
        _spoiled(
            "convolution_axes", _convolution(s), lambda g: g.swapaxes(0, 1), "K", "transposed"
        ),
        _spoiled("convolution_f32_mean", _convolution(s, dtype=f32), times(1 / 36), "c", "scale"),
        _spoiled(
            "convolution_on_kink_doubled", _convolution(s, blank=True), times(2), "W", "scale"
        ),
        _case("mixture_no_chain_rule", _mixture(s, fault="no_chain"), "log_sd"),
        _case("mixture_no_normaliser", _mixture(s, fault="no_normaliser"), "logit"),
        _spoiled("mixture_far_negated", _mixture(s, centre=1e6), np.negative, "mean", "sign"),
        _case(
            "gaussian_process_no_det", _gaussian_process(s, fault="no_determinant"), "length noise"
        ),
        _spoiled(
            "gaussian_process_no_half", _gaussian_process(s, 1e-7), times(2), "noise", "scale"
        ),
        _case("pendulum_late_state", _pendulum(s, 60, "late_state"), "rates start"),
        _spoiled("pendulum_no_dt", _pendulum(s, 60), times(50), "rates", "scale"),
        _spoiled("decay_curve_rate_forgotten", _decay_curve(), np.zeros_like, "rate", "zero"),
        _spoiled("decay_curve_floor_negated", _decay_curve(), np.negative, "floor", "sign"),
        _case(
            "factorisation_repeats_lost", _factorisation(s, fault="repeats_lost"), "U", "partial"
        ),
        _case("factorisation_no_decay", _factorisation(s, fault="no_decay"), "U", "decay"),
        _case(
            "factorisation_f32_no_decay",
            _factorisation(s, dtype=f32, fault="no_decay"),
            "U",
            "decay",
        ),
        _spoiled("poisson_ten_thousandth", _poisson(s), times(1 + 1e-4), "w", "scale"),
        _spoiled("poisson_at_zero_last", _poisson(s, at_zero=True), times(0, -1), "w", "partial"),
        _spoiled("entropy_no_one", _entropy(1e-9), lambda g: g - 1, "p", None),
        _spoiled("sparse_coding_row", _sparse_coding(s), times(0, 15), "Z", "partial"),
    ]
