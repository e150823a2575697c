"""The other files prove something only if they can fail, so we spoil each derivative in turn."""

import pytest

from reference import gamma_theta
from twinprop import check_gradient
from twinprop.networks.loops import interpreted
from twinprop.testing import Case

from .proofs import loops_match_differences, loops_match_matrices

# Each derivative is given as it stands, with its sign flipped, and with a factor dropped.
TERMS = {
    "dtheta_3": ("= -c  #", "= c  #", "= -(y_out - y)  #"),
    "dtheta_2": ("[k] = -c * gamma[k]", "[k] = c * gamma[k]", "[k] = -c"),
    "dgamma": ("= c * n[k]", "= -c * n[k]", "= c"),
    "dv": ("gamma[k] * m[j]", "gamma[k] * -m[j]", "m[j]"),
    "dtheta_1": ("+= -c * gamma[k]", "+= c * gamma[k]", "+= -c"),
    "dw": ("(1 - m[j])) * x[i]", "(1 - m[j])) * -x[i]", "1) * x[i]"),
}
NOT_ZEROED = (
    "dw = np.zeros((len(x), len(m)))",
    "dw = globals().setdefault('dw', np.zeros(p.w.shape))",
)


BUGS = [pytest.param("dw", *NOT_ZEROED, id="dw not zeroed")]
for name, (right, flipped, dropped) in TERMS.items():
    BUGS.append(pytest.param(name, right, flipped, id=f"{name} with its sign flipped"))
    BUGS.append(pytest.param(name, right, dropped, id=f"{name} with a factor dropped"))


@pytest.mark.parametrize(("name", "old", "new"), BUGS)
def test_differences_matrices_and_checker_each_catch(name, old, new):
    def edit(source):
        assert source.count(old) == 1
        return source.replace(old, new)

    loops, case = interpreted(gamma_theta, edit), Case("gamma-theta", (4, 3, 2, 1))
    p, x, y = case.arguments()
    loops.gradient(p, x, y)  # A sum that is not zeroed goes wrong only from the second call.
    with pytest.raises(AssertionError):
        loops_match_differences(loops, case)
    with pytest.raises(AssertionError):
        loops_match_matrices(loops, case)
    report = check_gradient(lambda p: loops.loss(p, x, y), lambda p: loops.gradient(p, x, y), p)
    wrong = [array.name for array in report.arrays.values() if array.verdict == "wrong"]
    assert wrong == [name.removeprefix("d")]
