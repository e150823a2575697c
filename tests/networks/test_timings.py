"""What `pytest benchmarks` prints."""

from tests.helpers import ROOT, python


def test_a_batch_is_ranked_by_its_time_a_sample():
    """A batch's call takes several times as long as one sample's, but its samples far less."""
    rungs = "test_ladder[ and gamma-theta-gradient and (NumPy or compiled)"
    done = python("-m", "pytest", "benchmarks", "-k", rungs, "-p", "no:cacheprovider", cwd=ROOT)
    assert done.returncode == 0, done.stdout
    ranking, _, summary = done.stdout.partition(" the ladder ")
    assert ranking.index("NumPy, a batch") < ranking.index("NumPy, one sample")
    speed_ups = {line[:20].strip(): line.split()[-1] for line in summary.splitlines() if line}
    assert speed_ups["compiled loops"] == "1x"
    batch, one = (speed_ups[f"NumPy, {n}"].replace(",", "") for n in ("a batch", "one sample"))
    assert float(batch.removesuffix("x")) > float(one.removesuffix("x"))
