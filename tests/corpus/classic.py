"""Labelled gradients for MLPs, linear classifiers, batch norm, an RNN and Rosenbrock.

A case has "f32" in its name exactly when its loss is computed in float32.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .case import Case


class Model(NamedTuple):
    """A loss, its hand-written gradient and a point, not yet labelled."""

    loss: Callable
    grad: Callable
    params: dict


def cases() -> list[Case]:
    """Build every case afresh."""
    return _everyday_right() + _hard_right() + _everyday_wrong() + _hard_wrong()


# Models. A `fault` argument switches on one mistake in the backward pass.


def _sigmoid(z):
    return 1 / (1 + np.exp(-z))


def _log_softmax(z):
    z = z - z.max(axis=1, keepdims=True)
    return z - np.log(np.exp(z).sum(axis=1, keepdims=True))


def _threshold_net(seed, a, batch=1, fault=None):
    """784-16-16-1 sigmoid net with subtracted thresholds and uniform(0, a) weights."""
    rng = np.random.default_rng(seed)
    ink = np.minimum(rng.uniform(0, 1.5, (batch, 784)), 1)
    x = ink * (rng.random((batch, 784)) < 0.19)
    y = (np.arange(batch) % 2)[:, None]
    params = {}
    for k, shape in enumerate([(784, 16), (16, 16), (16, 1)], start=1):
        params[f"W{k}"] = rng.uniform(0, a, shape)
        params[f"t{k}"] = rng.uniform(0, a, shape[1])

    def forward(p):
        acts = [x]
        for k in (1, 2, 3):
            acts.append(_sigmoid(acts[-1] @ p[f"W{k}"] - p[f"t{k}"]))
        return acts

    def loss(p):
        return ((forward(p)[-1] - y) ** 2).sum() / 2

    def grad(p):
        acts, g = forward(p), {}
        error = acts[-1] - y
        for k in (3, 2, 1):
            delta = error * acts[k] * (1 - acts[k])
            g[f"W{k}"] = acts[k - 1].T @ delta
            g[f"t{k}"] = delta.sum(axis=0) * (1 if fault == "threshold_sign" else -1)
            weights = p[f"W{k}"]
            if fault == "updated_first":
                weights = weights - 0.01 * g[f"W{k}"]
            error = delta @ weights.T
        return g

    return Model(loss, grad, params)


def _bias_free_net(seed, fault=None):
    """Two sigmoid layers without biases, fitted to XOR."""
    rng = np.random.default_rng(seed)
    x = np.array([[0.0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]])
    y = np.array([[0.0], [1], [1], [0]])
    params = {"W1": rng.uniform(-1, 1, (3, 4)), "W2": rng.uniform(-1, 1, (4, 1))}

    def forward(p):
        hidden = _sigmoid(x @ p["W1"])
        return hidden, _sigmoid(hidden @ p["W2"])

    def loss(p):
        return ((forward(p)[1] - y) ** 2).sum() / 2

    def grad(p):
        hidden, out = forward(p)
        delta = (out - y) * out * (1 - out)
        sent_back = out - y if fault == "no_output_derivative" else delta
        hidden_delta = (sent_back @ p["W2"].T) * hidden * (1 - hidden)
        return {"W1": x.T @ hidden_delta, "W2": hidden.T @ delta}

    return Model(loss, grad, params)


def mlp(
    seed,
    sizes=(5, 6, 3),
    *,
    relu=False,
    softmax=False,
    batch=8,
    kink_gap=None,
    dropout=0.0,
    dtype=np.float64,
    fault=None,
):
    """Sigmoid or ReLU net with a mean squared-error or cross-entropy loss.

    `kink_gap` puts one first-layer input that far from zero. A gap of 0 is
    reached the usual way: zero biases and a blank sample. `dropout` draws a new
    mask on every call.
    """
    rng = np.random.default_rng(seed)
    depth = len(sizes) - 1
    x = rng.normal(size=(batch, sizes[0])).astype(dtype)
    if softmax:
        y = np.eye(sizes[-1], dtype=dtype)[rng.integers(sizes[-1], size=batch)]
    else:
        y = rng.normal(size=(batch, sizes[-1])).astype(dtype)
    params = {}
    for k in range(1, depth + 1):
        weights = rng.normal(0, sizes[k - 1] ** -0.5, sizes[k - 1 : k + 1])
        params[f"W{k}"] = weights.astype(dtype)
        params[f"b{k}"] = rng.normal(0, 0.1, sizes[k]).astype(dtype)
    if kink_gap == 0:
        x[0], params["b1"][:] = 0, 0
    elif kink_gap is not None:
        params["b1"][0] = kink_gap - x[0] @ params["W1"][:, 0]

    def forward(p):
        acts, hidden, masks = [x], {}, {}
        for k in range(1, depth):
            z = acts[-1] @ p[f"W{k}"] + p[f"b{k}"]
            hidden[k] = np.maximum(z, 0) if relu else _sigmoid(z)
            masks[k] = (rng.random(z.shape) >= dropout) / (1 - dropout) if dropout else 1
            acts.append(hidden[k] * masks[k])
        return acts, hidden, masks, acts[-1] @ p[f"W{depth}"] + p[f"b{depth}"]

    def loss(p):
        out = forward(p)[-1]
        if softmax:
            return -(y * _log_softmax(out)).sum() / batch
        return ((out - y) ** 2).sum() / (2 * batch)

    def slope(h):
        if fault == "no_derivative":
            return 1
        if fault == "activation_twice":
            h = _sigmoid(h)
        return h > 0 if relu else h * (1 - h)

    def grad(p):
        acts, hidden, masks, out = forward(p)
        delta = ((np.exp(_log_softmax(out)) if softmax else out) - y) / batch
        if fault == "last_sample":
            delta[:-1] = 0
        g = {}
        for k in range(depth, 0, -1):
            g[f"W{k}"] = acts[k - 1].T @ delta
            g[f"b{k}"] = delta.sum(axis=0)
            if k > 1:
                weights = p[f"W{k}"].T if fault == "no_transpose" and k == 2 else p[f"W{k}"]
                delta = (delta @ weights.T) * masks[k - 1] * slope(hidden[k - 1])
        return g

    return Model(loss, grad, params)


def _softmax_regression(
    seed, shape=(6, 4), *, l2=0.0, input_scale=1.0, dtype=np.float64, fault=None
):
    """Linear classifier with mean cross-entropy over 16 samples."""
    rng = np.random.default_rng(seed)
    x = rng.normal(0, input_scale, (16, shape[0])).astype(dtype)
    y = np.eye(shape[1], dtype=dtype)[rng.integers(shape[1], size=16)]
    params = {
        "W": rng.normal(0, shape[0] ** -0.5, shape).astype(dtype),
        "b": rng.normal(0, 0.1, shape[1]).astype(dtype),
    }

    def loss(p):
        log_probs = _log_softmax(x @ p["W"] + p["b"])
        return -(y * log_probs).sum() / len(x) + l2 / 2 * (p["W"] ** 2).sum()

    def grad(p):
        z = x @ p["W"] + p["b"]
        probs = np.exp(_log_softmax(z))
        if fault == "overflow":
            with np.errstate(all="ignore"):
                probs = np.exp(z) / np.exp(z).sum(axis=1, keepdims=True)
        delta = (-y * (1 - probs) if fault == "diagonal_jacobian" else probs - y) / len(x)
        decay = 0 if fault == "no_decay" else l2
        return {"W": x.T @ delta + decay * p["W"], "b": delta.sum(axis=0)}

    return Model(loss, grad, params)


def _logistic(seed, *, l2=0.1, l1=0.0, l_max=0.0, w=None, units=1.0, fitted=False, assumed_l2=None):
    """Logistic regression with a 0-d bias and L2, L1 and largest-weight penalties.

    `units` multiplies the features and divides the weights. `fitted` descends to
    the minimum first. `assumed_l2` is the strength the gradient uses, if not `l2`.
    """
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(40, 6)) * units
    y = rng.integers(2, size=40)
    w = rng.normal(0, 0.5, 6) / units if w is None else np.array(w)
    params = {"w": w, "b": np.array(0.2)}

    def loss(p):
        z = x @ p["w"] + p["b"]
        size = np.abs(p["w"])
        penalty = l2 / 2 * (p["w"] ** 2).sum() + l1 * size.sum() + l_max * size.max(axis=0)
        return (np.logaddexp(0, z) - y * z).mean() + penalty

    def grad(p, l2=l2):
        w = p["w"]
        delta = (_sigmoid(x @ w + p["b"]) - y) / len(y)
        is_largest = np.arange(len(w)) == np.abs(w).argmax()
        penalty = l2 * w + (l1 + l_max * is_largest) * np.sign(w)
        return {"w": x.T @ delta + penalty, "b": np.asarray(delta.sum())}

    for _ in range(400 if fitted else 0):
        for name, g in grad(params).items():
            params[name] -= 2 * g
    if assumed_l2 is not None:
        grad = functools.partial(grad, l2=assumed_l2)
    return Model(loss, grad, params)


def _cross_entropy_of_probabilities(fault=None):
    """Binary cross-entropy taken directly on probabilities, one of them 8e-7."""
    y = np.array([1.0, 0, 1, 1, 0])

    def loss(p):
        return -(y * np.log(p["prob"]) + (1 - y) * np.log(1 - p["prob"])).mean()

    def grad(p):
        prob = p["prob"]
        floor = 1e-6 if fault == "guarded_division" else 0
        return {"prob": (prob - y) / np.maximum(prob * (1 - prob), floor) / len(y)}

    return Model(loss, grad, {"prob": np.array([8e-7, 0.3, 0.6, 0.9, 0.05])})


def _batch_norm(seed, *, bias=False, dtype=np.float64, fault=None):
    """Linear layer, batch norm and tanh. A `bias` before the norm has no effect."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(10, 4)).astype(dtype), rng.normal(size=(10, 5)).astype(dtype)
    params = {
        "W": rng.normal(0, 0.5, (4, 5)).astype(dtype),
        "gamma": rng.uniform(0.5, 1.5, 5).astype(dtype),
        "beta": rng.normal(0, 0.2, 5).astype(dtype),
    }
    if bias:
        params["b"] = rng.normal(0, 0.1, 5).astype(dtype)

    def forward(p):
        z = x @ p["W"] + p.get("b", 0)
        centred = z - z.mean(axis=0)
        std = np.sqrt((centred**2).mean(axis=0) + 1e-5)
        normed = centred / std
        return normed, std, np.tanh(p["gamma"] * normed + p["beta"])

    def loss(p):
        return ((forward(p)[-1] - y) ** 2).sum() / (2 * len(x))

    def grad(p):
        normed, std, out = forward(p)
        delta = (out - y) * (1 - out**2) / len(x)
        dn = delta * p["gamma"]
        through_mean = 0 if fault == "no_statistics" else dn.mean(axis=0)
        through_variance = normed * (dn * normed).mean(axis=0)
        if fault in ("no_statistics", "no_variance"):
            through_variance = 0
        dz = (dn - through_mean - through_variance) / std
        g = {"W": x.T @ dz, "gamma": (delta * normed).sum(axis=0), "beta": delta.sum(axis=0)}
        if bias:
            g["b"] = dz.sum(axis=0)
        return g

    return Model(loss, grad, params)


def _rnn(seed, steps=5, *, dtype=np.float64, fault=None):
    """Tanh RNN with a squared error on the last state."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(steps, 3, 2)).astype(dtype), rng.normal(size=(3, 2)).astype(dtype)
    params = {
        "Wx": rng.normal(0, 0.5, (2, 5)).astype(dtype),
        "Wh": rng.normal(0, 0.8 / 5**0.5, (5, 5)).astype(dtype),
        "b": rng.normal(0, 0.1, 5).astype(dtype),
        "Wy": rng.normal(0, 0.5, (5, 2)).astype(dtype),
    }

    def forward(p):
        states = [np.zeros((3, 5), dtype)]
        for x_t in x:
            states.append(np.tanh(x_t @ p["Wx"] + states[-1] @ p["Wh"] + p["b"]))
        return states, states[-1] @ p["Wy"] - y

    def loss(p):
        return (forward(p)[1] ** 2).sum() / 2

    def grad(p):
        states, error = forward(p)
        g = {name: np.zeros_like(value) for name, value in p.items()}
        g["Wy"] += states[-1].T @ error
        dh = error @ p["Wy"].T
        first = steps // 2 if fault == "truncated" else 0
        for t in reversed(range(first, steps)):
            dz = dh * (1 - states[t + 1] ** 2)
            if fault == "assigned":
                g["Wx"] = x[t].T @ dz
            else:
                g["Wx"] += x[t].T @ dz
            g["Wh"] += states[t].T @ dz
            g["b"] += dz.sum(axis=0)
            dh = dz @ p["Wh"].T
        return g

    return Model(loss, grad, params)


def _rosenbrock(x, steepness=100.0, fault=None):
    """Chained Rosenbrock function of one vector."""

    def loss(p):
        x = p["x"]
        return (steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    def grad(p):
        x = p["x"]
        g = np.zeros_like(x)
        for i in range(len(x) - (2 if fault == "short_loop" else 1)):
            valley = 2 * steepness * (x[i + 1] - x[i] ** 2)
            pull = 0 if fault == "no_pull" else 2 * (1 - x[i])
            g[i] -= 2 * x[i] * valley + pull
            g[i + 1] += valley
        return {"x": g}

    return Model(loss, grad, {"x": np.array(x, dtype=float)})


def _scalar_rosenbrock(x, y):
    """Rosenbrock function of two 0-d arrays."""

    def loss(p):
        return 100 * (p["y"] - p["x"] ** 2) ** 2 + (1 - p["x"]) ** 2

    def grad(p):
        valley = 200 * (p["y"] - p["x"] ** 2)
        dx = -2 * p["x"] * valley - 2 * (1 - p["x"])
        return {"x": np.asarray(dx), "y": np.asarray(valley)}

    return Model(loss, grad, {"x": np.array(x), "y": np.array(y)})


# Conditions and mistakes that can be laid over any model.


def rescaled(model, factor=1.0, offset=0.0):
    """Turn the loss into `factor * loss + offset`."""
    return model._replace(
        loss=lambda p: factor * model.loss(p) + offset,
        grad=lambda p: {name: np.asarray(factor * g) for name, g in model.grad(p).items()},
    )


def _float32_inside(model):
    """Take float64 parameters and cast them down for a float32 model."""

    def cast(arrays, dtype):
        return {name: value.astype(dtype) for name, value in arrays.items()}

    return Model(
        lambda p: model.loss(cast(p, np.float32)),
        lambda p: cast(model.grad(cast(p, np.float32)), np.float64),
        cast(model.params, np.float64),
    )


def _odd_layout(model):
    """Store matrices in Fortran order and vectors as strided views."""
    params = {
        name: np.asfortranarray(value) if value.ndim == 2 else np.repeat(value, 2)[::2]
        for name, value in model.params.items()
    }
    return model._replace(params=params)


def _buffered(model, never_reset=()):
    """Accumulate into the same arrays on every call, clearing all but `never_reset`."""
    buffers = {name: np.zeros_like(value) for name, value in model.params.items()}

    def grad(p):
        for name, g in model.grad(p).items():
            if name not in never_reset:
                buffers[name].fill(0)
            buffers[name] += g
        return buffers

    return model._replace(grad=grad)


def edited(model, edit, names):
    """Pass the gradients in the space-separated `names` through `edit`."""

    def grad(p):
        g = model.grad(p)
        return g | {name: np.asarray(edit(g[name])) for name in names.split()}

    return model._replace(grad=grad)


def _exchanged(model, first, second):
    def grad(p):
        g = model.grad(p)
        return g | {first: g[second], second: g[first]}

    return model._replace(grad=grad)


def times(factor, where=...):
    """An edit that multiplies the entries at `where`."""

    def edit(g):
        g = np.array(g)
        g[where] *= factor
        return g

    return edit


def _case(name, model, wrong="", cause=None, decidable=True):
    @functools.wraps(model.loss)
    def loss(p):
        return float(model.loss(p))

    return Case(name, loss, model.grad, model.params, frozenset(wrong.split()), cause, decidable)


def _spoiled(name, model, edit, wrong, cause):
    """A case whose `wrong` arrays are right gradients passed through `edit`."""
    return _case(name, edited(model, edit, wrong), wrong, cause)


# The cases.

_MIXED_UNITS = np.array([1e6, 1e6, 1, 1, 1e-4, 1e-4])
_VALLEY_FLOOR = [1.1, 1.21, 1.4641, 2.14358881]


def _everyday_right():
    return [
        _case("threshold_net_0.01", _threshold_net(1, 0.01)),
        _case("sigmoid_mlp", mlp(2)),
        _case("sigmoid_mlp_deep", mlp(3, (4, 6, 6, 5, 2))),
        _case("sigmoid_mlp_one_sample", mlp(4, batch=1)),
        _case("sigmoid_classifier", mlp(5, (8, 10, 4), softmax=True)),
        _case("bias_free_net", _bias_free_net(6)),
        _case("relu_mlp", mlp(7, relu=True)),
        _case("relu_classifier", mlp(8, (6, 10, 8, 3), relu=True, softmax=True, batch=16)),
        _case("softmax_regression", _softmax_regression(9)),
        _case("softmax_regression_l2", _softmax_regression(10, (12, 10), l2=0.01)),
        _case("logistic_l2", _logistic(11)),
        _case("logistic_elastic_net", _logistic(12, l1=0.05)),
        _case("batch_norm", _batch_norm(13)),
        _case("rnn", _rnn(14)),
        _case("rnn_20_steps", _rnn(15, 20)),
        _case("rosenbrock", _rosenbrock([-1.2, 1.0])),
        _case("rosenbrock_10d", _rosenbrock(np.linspace(-1.5, 1.4, 10))),
    ]


def _hard_right():
    near_zero = [0.4, 5e-6, -0.7, 0.2, -3e-5, 0.9]
    sparse = [0.4, 0.0, -0.7, 0.0, 0.0, 0.9]
    tied = [0.8, -0.8, 0.1, 0.3, -0.5, 0.2]
    return [
        _case("threshold_net_0.1", _threshold_net(21, 0.1, batch=4)),
        _case("threshold_net_0.3", _threshold_net(22, 0.3)),
        _case("mlp_tiny_loss", rescaled(mlp(23), factor=1e-6)),
        _case("softmax_offset", rescaled(_softmax_regression(24), offset=1e6)),
        _case("logistic_mixed_units", _logistic(25, l2=0, units=_MIXED_UNITS)),
        _case("mlp_f32", mlp(26, dtype=np.float32)),
        _case("rnn_f32_inside", _float32_inside(_rnn(27, dtype=np.float32))),
        _case("relu_near_kink", mlp(28, relu=True, kink_gap=3e-7)),
        _case("l1_near_kink", _logistic(29, l1=0.05, w=near_zero)),
        _case("logistic_at_minimum", _logistic(30, fitted=True)),
        _case("probability_near_zero", _cross_entropy_of_probabilities()),
        _case("rosenbrock_steep", _rosenbrock(_VALLEY_FLOOR, 1e7)),
        _case("rosenbrock_0d_at_minimum", _scalar_rosenbrock(1.0, 1.0)),
        _case("mlp_odd_layout", _odd_layout(mlp(31))),
        _case("mlp_reused_buffer", _buffered(mlp(32, relu=True))),
        _case("relu_on_kink", mlp(33, relu=True, kink_gap=0), decidable=False),
        _case("l1_on_kink", _logistic(34, l1=0.05, w=sparse), decidable=False),
        _case("max_penalty_tied", _logistic(35, l_max=0.2, w=tied), decidable=False),
        _case("mlp_dropout", mlp(36, relu=True, dropout=0.5), decidable=False),
        _case("batch_norm_idle_bias", _batch_norm(37, bias=True), decidable=False),
    ]


def _everyday_wrong():
    every_layer = "W1 b1 W2 b2"
    return [
        _case(
            "threshold_net_0.01_threshold_sign",
            _threshold_net(41, 0.01, fault="threshold_sign"),
            "t1 t2 t3",
            "sign",
        ),
        _case(
            "bias_free_net_no_output_derivative", _bias_free_net(42, "no_output_derivative"), "W1"
        ),
        _case("sigmoid_mlp_no_derivative", mlp(43, fault="no_derivative"), "W1 b1"),
        _case("sigmoid_mlp_activation_twice", mlp(44, fault="activation_twice"), "W1 b1"),
        _case("sigmoid_mlp_last_sample", mlp(45, fault="last_sample"), every_layer),
        _spoiled("sigmoid_mlp_negated", mlp(46), np.negative, every_layer, "sign"),
        _spoiled("sigmoid_mlp_doubled", mlp(47), times(2), every_layer, "scale"),
        _spoiled("sigmoid_mlp_bias_forgotten", mlp(48), np.zeros_like, "b1", "zero"),
        _spoiled("sigmoid_mlp_column_bias", mlp(49), lambda g: g[:, None], "b2", "shape"),
        _case("relu_no_mask", mlp(50, relu=True, fault="no_derivative"), "W1 b1"),
        _case(
            "relu_backward_not_transposed",
            mlp(51, (4, 6, 6, 2), relu=True, fault="no_transpose"),
            "W1 b1",
        ),
        _spoiled(
            "relu_square_transposed",
            mlp(52, (4, 6, 6, 2), relu=True),
            np.transpose,
            "W2",
            "transposed",
        ),
        _case(
            "relu_not_reset",
            _buffered(mlp(53, relu=True), every_layer.split()),
            every_layer,
            "stale",
        ),
        _spoiled("softmax_sum_for_mean", _softmax_regression(54), times(16), "W b", "scale"),
        _case(
            "softmax_diagonal_jacobian", _softmax_regression(55, fault="diagonal_jacobian"), "W b"
        ),
        _spoiled(
            "softmax_last_class_skipped",
            _softmax_regression(56),
            times(0, np.s_[:, -1]),
            "W",
            "partial",
        ),
        _case("logistic_no_decay", _logistic(57, assumed_l2=0), "w", "decay"),
        _case("logistic_decay_doubled", _logistic(58, assumed_l2=0.2), "w", "decay"),
        _case("batch_norm_no_statistics", _batch_norm(59, fault="no_statistics"), "W"),
        _case(
            "batch_norm_swapped",
            _exchanged(_batch_norm(60), "gamma", "beta"),
            "gamma beta",
            "swapped",
        ),
        _case("rnn_truncated", _rnn(61, 6, fault="truncated"), "Wx Wh b"),
        _case("rnn_assigned_not_added", _rnn(62, fault="assigned"), "Wx"),
        _case(
            "rosenbrock_short_loop",
            _rosenbrock(np.linspace(-1.3, 1.2, 8), fault="short_loop"),
            "x",
            "partial",
        ),
    ]


def _hard_wrong():
    weights_of_1e4 = np.s_[4:]
    return [
        _case(
            "threshold_net_0.1_updated_first",
            _threshold_net(71, 0.1, fault="updated_first"),
            "W1 t1 W2 t2",
        ),
        _spoiled(
            "threshold_net_0.1_last_unit_skipped",
            _threshold_net(72, 0.1, batch=4),
            times(0, np.s_[:, -1]),
            "W1",
            "partial",
        ),
        _spoiled(
            "threshold_net_0.3_first_layer_negated",
            _threshold_net(73, 0.3),
            np.negative,
            "W1 t1",
            "sign",
        ),
        _spoiled(
            "softmax_one_entry_in_3000",
            _softmax_regression(74, (300, 10)),
            times(0, (217, 6)),
            "W",
            "partial",
        ),
        _case(
            "mlp_tiny_loss_no_derivative",
            rescaled(mlp(75, fault="no_derivative"), factor=1e-6),
            "W1 b1",
        ),
        _spoiled(
            "mlp_offset_one_percent", rescaled(mlp(76), offset=1e6), times(1.01), "W1", "scale"
        ),
        _spoiled("mlp_tenth_of_a_percent", mlp(77), times(1.001), "W1", "scale"),
        _spoiled(
            "logistic_mixed_units_large_weights_skipped",
            _logistic(78, l2=0, units=_MIXED_UNITS),
            times(0, weights_of_1e4),
            "w",
            "partial",
        ),
        _case(
            "batch_norm_f32_no_variance",
            _batch_norm(79, dtype=np.float32, fault="no_variance"),
            "W",
        ),
        _spoiled(
            "softmax_f32_one_percent",
            _softmax_regression(80, dtype=np.float32),
            times(1.01),
            "W",
            "scale",
        ),
        _spoiled(
            "rnn_f32_inside_transposed",
            _float32_inside(_rnn(81, dtype=np.float32)),
            np.transpose,
            "Wh",
            "transposed",
        ),
        _spoiled(
            "relu_near_kink_halved", mlp(82, relu=True, kink_gap=3e-7), times(0.5), "b1", "scale"
        ),
        _spoiled(
            "relu_on_kink_output_negated",
            mlp(83, relu=True, kink_gap=0),
            np.negative,
            "W2",
            "sign",
        ),
        _case(
            "logistic_at_minimum_no_decay",
            _logistic(84, l2=0.01, fitted=True, assumed_l2=0),
            "w",
            "decay",
        ),
        _case(
            "probability_near_zero_guarded",
            _cross_entropy_of_probabilities("guarded_division"),
            "prob",
            "partial",
        ),
        _case(
            "rosenbrock_steep_no_pull",
            _rosenbrock([1.1, 1.22, 1.47, 2.15], 1e5, fault="no_pull"),
            "x",
        ),
        _case(
            "rosenbrock_0d_swapped",
            _exchanged(_scalar_rosenbrock(-0.7, 0.9), "x", "y"),
            "x y",
            "swapped",
        ),
        _spoiled(
            "mlp_odd_layout_wrong_order",
            _odd_layout(mlp(85)),
            lambda g: g.ravel(order="F").reshape(g.shape),
            "W1",
            "transposed",
        ),
        _case(
            "softmax_overflow",
            _softmax_regression(86, input_scale=500, fault="overflow"),
            "W b",
            "nonfinite",
        ),
        _case(
            "softmax_weak_decay_missing",
            _softmax_regression(87, l2=1e-5, fault="no_decay"),
            "W",
            "decay",
        ),
        _case("rnn_long_truncated", _rnn(88, 24, fault="truncated"), "Wx Wh b"),
        _case("rnn_bias_not_reset", _buffered(_rnn(89), ["b"]), "b", "stale"),
    ]
