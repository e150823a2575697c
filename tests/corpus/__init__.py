"""Model-written, model-labelled gradients, right and wrong, and how a checker scores on them."""

from collections import defaultdict

from twinprop import check_gradient


def mistakes(cases):
    """Return the names of the cases that check_gradient gets wrong, by kind of mistake."""
    found = defaultdict(list)
    for case in cases:
        report = check_gradient(case.loss, case.grad, case.params)
        blamed = {name for name, array in report.arrays.items() if array.verdict == "wrong"}
        causes = {report.arrays[name].cause for name in case.wrong}
        kinds = {
            "false pass": case.wrong and report.verdict == "right",
            "false alarm": not case.wrong and report.verdict == "wrong",
            "inconclusive": case.decidable and report.verdict == "inconclusive",
            "mislocated": case.wrong and blamed != case.wrong,
            "cause not named": case.cause and causes != {case.cause},
            "wrong cause": case.cause and causes - {case.cause, None},
        }
        for kind in filter(kinds.get, kinds):
            found[kind].append(case.name)
    return dict(found)
