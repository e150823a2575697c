"""check_layer."""

import pickle

import numpy as np
import pytest

from twinprop import InputError, check_layer

INPUTS = tuple(np.random.default_rng(0).normal(size=shape) for shape in [(3, 4), (4, 2)])


def product_backward(x, w, upstream):
    return upstream @ w.T, x.T @ upstream


class Remembering:
    def forward(self, inputs):
        self.inputs = inputs
        return np.matmul(*inputs)

    def backward(self, upstream):
        return product_backward(*self.inputs, upstream)


@pytest.mark.parametrize(
    ("forward", "backward", "inputs"),
    [
        (lambda p: p[0] @ p[1], lambda p, up: product_backward(*p, up), INPUTS),
        (lambda x, w: x @ w, product_backward, INPUTS),
        (lambda x, w: x @ w, product_backward, {"w": INPUTS[1], "x": INPUTS[0]}),
        (lambda x, w: (x @ w, (x, w)), lambda up, cache: product_backward(*cache, up), INPUTS),
        ((layer := Remembering()).forward, layer.backward, INPUTS),
        (lambda x: (np.sin(x), x.sum()), lambda x, up: up[0] * np.cos(x) + up[1], INPUTS[0]),
        (np.sin, lambda dout, x: (dout * np.cos(x),), INPUTS[0]),
        (np.exp, lambda x, up: up * np.exp(x), INPUTS[0].astype(np.float32)),
    ],
)
def test_layers_in_their_usual_forms(forward, backward, inputs):
    assert check_layer(forward, backward, inputs)


def test_a_softmax_backward_that_ones_would_pass():
    report = check_layer(lambda x: np.exp(x) / np.exp(x).sum(), lambda x, up: 0 * up, INPUTS[0])
    assert report.arrays["inputs"].cause == "zero"


@pytest.mark.parametrize("seed", range(3))
def test_the_upstream_gradient_does_not_repeat_the_inputs(seed):
    x = np.random.default_rng(seed).uniform(-1, 1, 20)
    assert (
        check_layer(lambda x: np.maximum(x, 0), lambda x, up: up * (up > 0), x).verdict == "wrong"
    )


def test_an_upstream_gradient_that_is_ignored_or_misplaced():
    assert (
        check_layer(np.sin, lambda x, up: np.cos(x), INPUTS[0]).arrays["inputs"].cause == "upstream"
    )
    assert check_layer(np.sin, lambda up, x: up * np.cos(x), INPUTS[0])
    [hint] = check_layer(np.sin, lambda x, up: up * np.cos(x) + 1, INPUTS[0]).hints
    assert "not proportional" in hint


rng = np.random.default_rng(1)
X = rng.normal(size=(5, 4))


class Keeps:
    """Both passes leave their results on the layer, and the gradient adds up until cleared."""

    def __init__(self, factor):
        self.weights, self.dweights, self.factor = rng.normal(size=(4, 3)), np.ones((4, 3)), factor

    def forward(self, inputs):
        self.inputs, self.output = inputs, inputs @ self.weights

    def backward(self, dvalues):
        self.dweights += self.factor * self.inputs.T @ dvalues
        self.dinputs = dvalues @ self.weights.T


class Lazy:
    """It makes its weights on first use, records every forward pass, and drops units at random."""

    def __init__(self, factor):
        self.params, self.grads, self.seen, self.factor = {}, {}, [], factor

    def forward(self, x):
        if not self.params:
            self.params["weights"] = np.random.randn(4, 3)  # noqa: NPY002
        self.seen.append(x * (np.random.rand(*x.shape) < 0.8))  # noqa: NPY002
        return self.seen[-1] @ self.params["weights"]

    def backward(self, grad):
        [x] = self.seen
        self.grads["weights"] = self.factor * x.T @ grad
        return grad @ self.params["weights"].T * (x != 0)


class Stepping:
    def __init__(self, factor):
        self.weights, self.lr, self.factor = rng.normal(size=(4, 3)), 0.1, factor

    def forward_pass(self, x, training=True):
        self.x = x
        return x @ self.weights

    def backward_pass(self, error):
        back = error @ self.weights.T
        self.weights = self.weights - self.lr * self.factor * self.x.T @ error
        return back


@pytest.mark.parametrize("kind", [Keeps, Lazy, Stepping])
@pytest.mark.parametrize(("factor", "verdict"), [(1, "right"), (3, "wrong")])
def test_weights_are_found_and_the_layer_comes_back_as_it_was(kind, factor, verdict):
    layer = kind(factor)
    before = pickle.dumps((layer, np.random.get_state()))  # noqa: NPY002
    report = check_layer(layer, X)
    assert {name: a.verdict for name, a in report.arrays.items()} == {
        "inputs": "right",
        "weights": verdict,
    }
    assert pickle.dumps((layer, np.random.get_state())) == before  # noqa: NPY002


def test_lists_of_weights_behind_indices():
    class Embedding:
        def __init__(self):
            self.params, self.grads = [X.copy()], [0 * X]

        def forward(self, index):
            self.index = index
            return self.params[0][index]

        def backward(self, dout):
            self.grads[0][self.index] += dout

    assert check_layer(Embedding(), np.array([0, 2]))
    assert check_layer(Embedding(), np.array([0, 2, 2])).verdict == "wrong"


def test_what_has_no_gradient_is_named_and_a_guess_accuses_nobody():
    class Odd:
        def __init__(self):
            self.kernel, self.shift = rng.normal(size=(4, 3)), rng.normal(size=3)

        def forward(self, x):
            self.x = x
            return x @ self.kernel + self.shift

        def backward(self, up):
            self.velocity = -0.1 * self.x.T @ up
            return up @ self.kernel.T

    report = check_layer(Odd(), X)
    assert (report.verdict, report.arrays["kernel"].cause) == ("inconclusive", "convention")
    assert report.arrays["shift"].cause == "unchecked"


def test_a_loss_gives_the_gradient_of_its_prediction():
    def mse(y_true, y_pred):
        return np.mean((y_true - y_pred) ** 2)

    assert check_layer(mse, lambda y_true, y_pred: (y_pred - y_true) / 10, (X, X**2))
    assert (
        check_layer(mse, lambda y_true, y_pred: (y_true - y_pred) / 10, (X, X**2)).verdict
        == "wrong"
    )


def test_an_input_taken_for_the_output_is_not_explained_away():
    assert check_layer(np.tanh, lambda x, up: up * (1 - x**2), X).verdict == "wrong"


def test_a_mean_inside_the_layer_is_a_convention():
    def backward(x, w, b, up):
        return up @ w.T, x.T @ up / len(x), up.mean(axis=0)

    report = check_layer(lambda x, w, b: x @ w + b, backward, (X, X.T[:, :3], X[0, :3]))
    assert "divided by the batch size, 5" in report.require().hints[0]


def test_where_most_gradients_are_means_the_odd_one_is_wrong():
    def backward(x, w, b, c, up):
        return up @ w.T, x.T @ up / len(x), up.mean(axis=0), 2 * up.sum(axis=0)

    inputs = X, X.T[:, :3], X[0, :3], X[1, :3]
    report = check_layer(lambda x, w, b, c: x @ w + b + 2 * c, backward, inputs)
    assert report.named("wrong") == ["inputs[3]"]


def test_one_mean_beside_one_sum_may_be_mended_either_way():
    def backward(x, w, b, up):
        return up @ w.T, x.T @ up / len(x), up.sum(axis=0)

    report = check_layer(lambda x, w, b: x @ w + b, backward, (X, X.T[:, :3], X[0, :3]))
    assert report.named("wrong") == ["inputs[1]"]
    assert "inputs[2] needs dividing by 5" in report.hints[0]


def test_a_cache_that_was_taken_for_the_output_accuses_nobody():
    def forward(x):
        return np.maximum(0, x), x

    # The tuple goes to forward whole, so the cache is a tuple, and the usual reading fails.
    report = check_layer(forward, lambda dout, cache: dout * (cache > 0), (X,))
    assert report.verdict == "inconclusive"


def test_a_batch_as_long_as_the_tuple_of_inputs_is_not_taken_apart():
    class Square:
        def forward(self, x, is_training):
            self.x = x
            return x**2

        def backward(self, grad):
            return 2 * self.x * grad

    check_layer(Square(), (X[:2], True)).require()


class CrossEntropy:
    """Gives a loss for each sample, and the gradient of their total."""

    def __init__(self, divisor):
        self.divisor = divisor

    def forward(self, y_pred, y_true):
        return -np.log(y_pred[range(len(y_pred)), y_true])

    def backward(self, dvalues, y_true):
        self.dinputs = -np.eye(len(dvalues[0]))[y_true] / dvalues / self.divisor


class SoftmaxLoss(CrossEntropy):
    """Its backward pass is handed the softmax that it kept."""

    def forward(self, inputs, y_true):
        self.output = np.exp(inputs) / np.exp(inputs).sum(axis=1, keepdims=True)
        return super().forward(self.output, y_true).mean()

    def backward(self, dvalues, y_true):
        self.dinputs = (dvalues - np.eye(len(dvalues[0]))[y_true]) / self.divisor


@pytest.mark.parametrize("classes", [3, 4])
@pytest.mark.parametrize(
    ("loss", "verdict"),
    [
        (CrossEntropy(4), "right"),
        (CrossEntropy(1), "right"),
        (CrossEntropy(5), "wrong"),
        (SoftmaxLoss(4), "right"),
        (SoftmaxLoss(1), "wrong"),
    ],
)
def test_a_loss_whose_backward_pass_takes_the_predictions(loss, verdict, classes):
    scores = np.random.default_rng(0).uniform(0.1, 0.9, (4, classes))
    report = check_layer(loss, (scores, np.array([0, 2, 1, 2])))
    assert report.verdict == verdict
    assert report or report.arrays["inputs[0]"].cause == "scale"


def test_a_loss_that_ignores_its_upstream_gradient_is_not_read_another_way():
    def backward(dout, x, y):
        return 2 * (x - y)

    report = check_layer(lambda x, y: ((x - y) ** 2).sum(), backward, (X, X**2))
    assert report.arrays["inputs[0]"].cause == "upstream"


def test_a_mistake_in_a_layer_of_x_and_y_reaches_its_author():
    class Product:
        def forward(self, x, y):
            self.x, self.y = x, y
            return x @ y

        def backward(self, dout):
            return dout @ self.y, self.x.T @ dout

    with pytest.raises(ValueError, match=r"^matmul"):
        check_layer(Product(), (np.ones((2, 3)), np.ones((3, 4))))


@pytest.mark.parametrize(("factor", "verdict"), [(2, "right"), (1, "wrong")])
@pytest.mark.parametrize("total", [np.sum, np.asarray])
def test_a_backward_pass_that_takes_nothing(total, factor, verdict):
    class SquaredError:
        def forward(self, y_hat, y):
            self.error = y_hat - y
            return total(self.error**2)

        def backward(self):
            return factor * self.error

    assert check_layer(SquaredError(), (X, X**2)).verdict == verdict


class Step:
    def __init__(self, W):
        self.W = W.copy()

    def backward(self, x, up):
        self.dW = np.outer(x, up)
        return self.W @ up


@pytest.mark.parametrize(("kept", "verdict"), [(1, "right"), (0.5, "wrong")])
def test_a_layer_that_adds_up_the_gradients_of_one_inside_it(kept, verdict):
    class Sequence:
        def __init__(self):
            self.step = Step(X.T[:, :2])

        def forward(self, xs):
            self.xs = xs
            return xs @ self.step.W

        def backward(self, ups):
            self.grad_total, dxs = 0, []
            for x, up in zip(self.xs, ups, strict=True):
                dxs.append(self.step.backward(x, up))
                self.grad_total = kept * self.grad_total + self.step.dW
            return np.array(dxs)

    report = check_layer(Sequence(), X)
    assert (report.arrays["step.W"].verdict, "grad_total" in str(report)) == (verdict, True)


def test_a_layers_own_delta_is_not_taken_for_a_total():
    class Dense:
        def __init__(self):
            self.params, self.grads = {"W": np.eye(3) + 1}, {}

        def forward(self, x):
            self.x = x
            return x @ self.params["W"]

        def backward(self, up):
            self.delta, self.grads["W"] = up, -self.x.T @ up
            return up @ self.params["W"].T

    assert check_layer(Dense(), np.arange(9.0).reshape(3, 3) ** 2).arrays["W"].cause == "sign"


class Squashing:
    def forward(self, x):
        self.y = np.tanh(x)
        return self.y

    def backward(self, eta):
        return self.factor * eta * (1 - self.y**2)


@pytest.mark.parametrize(("factor", "verdict"), [(1, "right"), (3, "wrong")])
def test_eta_may_be_the_upstream_gradient(factor, verdict):
    layer = Squashing()
    layer.factor = factor
    report = check_layer(layer, INPUTS[0])
    assert report.verdict == verdict
    assert report or "3.00 times too large" in report.arrays["inputs"].reason


def leaky(z, alpha=0.1):
    return np.where(z > 0, z, alpha * z)


@pytest.mark.parametrize(
    ("backward", "verdict"),
    [
        (lambda next_dz, z, alpha=0.1: np.where(z > 0, 1, alpha) * next_dz, "right"),
        (lambda next_dz, z, alpha: np.where(z > 0, 1, alpha) * next_dz, "right"),
        (lambda next_dz, z, alpha=0.2: np.where(z > 0, 1, alpha) * next_dz, "wrong"),
    ],
)
def test_a_setting_that_both_passes_take_is_not_a_learning_rate(backward, verdict):
    assert check_layer(leaky, backward, INPUTS[0]).verdict == verdict


class Centring:
    def forward(self, x, training=False):
        return x - x.mean(axis=0) if training else x

    def backward(self, dout):
        return dout - dout.mean(axis=0)


class Insisting(Centring):
    def forward(self, x, is_train):
        return super().forward(x, is_train)


def test_a_layer_is_told_that_it_is_training_unless_the_caller_says_otherwise():
    assert check_layer(Centring(), INPUTS[0])
    assert check_layer(Insisting(), INPUTS[0])
    assert check_layer(Centring(), (INPUTS[0], False)).verdict == "wrong"


class Silent:
    def __init__(self):
        self.W = INPUTS[1].copy()

    def forward(self, A):
        self.A, self.Z = A, A @ self.W

    def backward(self, upstream):
        self.dA, self.dW = product_backward(self.A, self.W, upstream)


def test_an_output_kept_as_z_beside_an_input_kept_as_a():
    report = check_layer(Silent(), INPUTS[0])
    assert report and list(report.arrays) == ["inputs", "W"]


@pytest.mark.parametrize(("factor", "verdict"), [(1, "right"), (2, "wrong")])
def test_results_of_forward_that_get_no_gradient(factor, verdict):
    def forward(x, gain, cache):
        return x * gain, (x, gain), 0.9 * cache + 0.1 * x.mean(axis=0)

    def backward(dout, cache):
        x, gain = cache
        return dout * gain, factor * (dout * x).sum(axis=0)

    report = check_layer(forward, backward, (INPUTS[0], INPUTS[0][:1] + 1, np.zeros(4)))
    assert [a.verdict for a in report.arrays.values()] == ["right", verdict]
    assert "for outputs[0] alone" in str(report.hints) and "inputs[2]" in str(report.hints)


def test_several_caches_after_the_output():
    def forward(x):
        scale = 1 / np.linalg.norm(x, axis=1, keepdims=True)
        return x * scale, x * scale, scale

    def backward(dout, unit, scale):
        return scale * (dout - unit * (dout * unit).sum(axis=1, keepdims=True))

    assert check_layer(forward, backward, INPUTS[0])


@pytest.mark.parametrize(("shape", "verdict"), [((1, 3), "right"), ((3, 1), "wrong")])
def test_a_flat_gradient_serves_for_a_row_but_not_for_a_column(shape, verdict):
    report = check_layer(np.sin, lambda b, up: (up * np.cos(b)).ravel(), np.ones(shape))
    assert report.verdict == verdict


def test_shares_of_one_inputs_gradient_are_not_called_wrong():
    report = check_layer(lambda x: x * x, lambda x, up: (up * x, x * up), INPUTS[0])
    assert report.verdict == "inconclusive" and "only a guess" in report.arrays["inputs"].reason


def test_a_softmax_whose_backward_pass_wants_the_targets_is_not_called_wrong():
    class Softmax:
        def forwardPass(self, x):
            self.p = np.exp(x) / np.exp(x).sum(axis=0)
            return self.p

        def back_propagation(self, y, lr):
            return self.p - y

    assert check_layer(Softmax(), INPUTS[0]).verdict == "inconclusive"


def test_the_error_of_each_reading_is_given_when_forward_has_two_results():
    with pytest.raises(InputError, match=r"outputs\[0\] alone raised NameError"):
        check_layer(lambda x: (x + 1, x), lambda dout: dout.T * slope, INPUTS[0])  # noqa: F821


@pytest.mark.parametrize(("power", "verdict"), [(1, "right"), (0, "wrong")])
def test_a_gain_of_ones_does_not_hide_that_it_is_left_out(power, verdict):
    def backward(x, gain, dout):
        return dout * gain**power, (dout * x).sum(axis=0)

    report = check_layer(lambda x, gain: x * gain, backward, (INPUTS[0], np.ones(4)))
    assert report.verdict == verdict
    assert check_layer(layer := Scaling(np.ones(4), np.positive), INPUTS[0])
    assert (layer.gain == 1).all()
    assert report or "other values were put in inputs[1]" in report.hints[-1]


class Scaling:
    def __init__(self, gain, optimiser):
        self.gain, self.optimiser = gain, optimiser

    def forward(self, x):
        self.x = x
        return x * self.gain

    def backward(self, dout, lr):
        dx, dgain = dout * self.gain, (dout * self.x).sum(axis=0)
        self.gain = self.gain - lr * self.optimiser(dgain)
        return dx


@pytest.mark.parametrize(
    ("gain", "optimiser", "verdict"),
    [
        (np.full(4, 2.0), np.positive, "right"),
        (np.full(4, 2.0), np.negative, "wrong"),
        (np.full(4, 2.0), np.sign, "inconclusive"),
        (2.0, np.positive, "inconclusive"),
    ],
)
def test_an_update_that_is_more_than_plain_descent_is_not_called_wrong(gain, optimiser, verdict):
    report = check_layer(Scaling(gain, optimiser), INPUTS[0])
    assert [a.verdict for a in report.arrays.values()] == ["right", verdict]
    assert "proportional" not in str(report.hints)
