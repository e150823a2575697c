"""Look for entries whose claim is wrong, at first along directions and then one by one."""

from collections.abc import Iterable

import numpy as np

from ..differences.slope import central
from ..numerics import Index, Vector, norm, signed
from ..thresholds import FEW, FINE, MODEST, RESOLVED, SIGMAS
from .evidence import Evidence, Probe, take
from .probes import Prober

# These choose where to look next. Whatever is found must still be confirmed.
SAMPLE = 8  # This many entries of a larger array show the pattern of an error.
OBVIOUS = 100  # A gap of this many error bars shows in one plain central difference.
PANELS = 12  # The integral test cuts its segment into this many.


class Explorer:
    """Each public method is one stage, which adds its probes to the evidence."""

    def __init__(self, prober: Prober, evidence: Evidence, around: Vector) -> None:
        self.prober, self.evidence = prober, evidence
        self.around = around  # the claim just beside the point

    def measure(self, entries: Iterable[int | np.integer]) -> None:
        """Measure each of these entries on its own, unless that has been done."""
        known = self.evidence.measured()
        for i in dict.fromkeys(map(int, entries)):
            if i not in known:
                self.evidence.probes.append(self.prober.entry(i))

    def survey(self, every_entry: bool) -> None:
        """Measure the largest entry, and cover the rest with directions."""
        prober, evidence = self.prober, self.evidence
        self.measure(list(evidence.nonfinite)[:SAMPLE])
        self.measure([prober.size.argmax()])
        if every_entry or evidence.size <= 2:
            self.measure(prober.all)
        if evidence.size == 1:
            return
        usable = np.delete(prober.all, list(evidence.nonfinite))
        if usable.size:
            evidence.probes += prober.cover(usable, may_grow_step=True)[0]
        if evidence.flawed:
            self._avoid_flaws(usable)
        elif not evidence.is_resolved() and (at := np.flatnonzero(prober.claim)).size:
            evidence.probes.append(prober.probe(at, prober.step * prober.aligned(at) / SIGMAS))

    def _avoid_flaws(self, usable: Index) -> None:
        """Judge the entries that no kink, jump or edge touches."""
        prober, evidence = self.prober, self.evidence
        # On a kink the claim at the point need not be that of any one side.
        evidence.uncertainty += np.abs(prober.claim - self.around)
        if evidence.size <= FEW:
            self.measure(usable)
            return
        touched = (evidence.uncertainty > FINE * prober.size + prober.error_bar / prober.scale)[
            usable
        ]
        touched |= prober.point[usable] == 0
        self.measure(prober.rng.permutation(usable[touched])[:SAMPLE])
        clear = usable[~touched]
        probes = prober.cover(clear, may_grow_step=True)[0] if clear.size else []
        if any(probe.slope.flaw for probe in probes):
            groups = np.array_split(clear, min(len(clear), FEW))
            probes = [prober.direction(group) for group in groups]
        evidence.probes += probes

    def chase(self) -> None:
        """Follow directions that disagree down to entries."""
        evidence = self.evidence
        suspects = [p for p in evidence.probes if p.disagrees and not p.is_entry]
        if suspects or evidence.failing():
            self.sample()
        for suspect in sorted(suspects, key=lambda p: p.error_bar / p.gap)[:2]:
            if not any(probe.is_entry for probe in evidence.grossly_failing()):
                self.measure(self.bisect(suspect))

    def sample(self) -> None:
        """Measure every entry of a small array, or a few of a large one."""
        prober = self.prober
        if self.evidence.size <= FEW:
            self.measure(prober.all)
        elif len(self.evidence.entries) < SAMPLE:
            for pool in (np.flatnonzero(prober.claim), prober.all):
                self.measure(prober.rng.choice(pool, min(len(pool), SAMPLE // 2), replace=False))

    def bisect(self, probe: Probe) -> list[int]:
        """Follow the larger gap down to one entry, unless it fades into the noise."""
        prober, at, weights = self.prober, probe.at, probe.weights
        gap = probe.slope.value - probe.claimed
        is_obvious = probe.gap > OBVIOUS * (probe.error_bar + probe.slope.curvature)
        while len(at) > 1:
            middle = (len(at) + 1) // 2
            if is_obvious:
                slope = central(prober.line(at[:middle], weights[:middle]), probe.slope.step)
            else:
                slope = prober.probe(at[:middle], weights[:middle]).slope.value
            # Gaps add up, so the second half's gap is whatever the first half leaves.
            first = slope - float(prober.claim[at[:middle]] @ weights[:middle])
            if abs(first) > abs(gap - first):
                at, weights, gap = at[:middle], weights[:middle], first
            else:
                at, weights, gap = at[middle:], weights[middle:], gap - first
            if not abs(gap) > probe.error_bar / 2:
                return []
        return [int(at[0])]

    def integrate(self) -> None:
        """Where kinks and noise leave no good step between them, use the integral test."""
        prober, evidence = self.prober, self.evidence
        if not prober.is_coarse or not prober.claim.any():
            return
        if evidence.flawed and evidence.size <= FEW:  # Each entry has been measured already.
            return
        if not evidence.flawed and evidence.is_resolved():
            return
        at = np.flatnonzero(prober.claim)
        random = prober.scale * signed(prober.rng, evidence.size)
        self._integrate_along(at, prober.aligned(at), FINE)
        self._integrate_along(prober.all, random, RESOLVED)
        # Such noise cannot tell a kink nearby from one at the point, and the segments cross both.
        if evidence.is_resolved():
            evidence.probes = [p for p in evidence.probes if p.slope.flaw != "kink"]

    def _integrate_along(self, at: Index, weights: Vector, goal: float) -> None:
        """Integrate ever more finely, until the error bar is near this share of the slope."""
        prober = self.prober
        terms = take(prober.claim, at) * weights
        slope = max(abs(terms.sum()), norm(terms))
        reach = min(SIGMAS**2 * prober.noise / goal / slope, 1)
        for length, pieces in (reach, 1), (reach, 4), (reach / 3, 12):
            if probe := prober.integral(at, weights, self.around, length, PANELS, pieces):
                self.evidence.probes.append(probe)
            if not probe or probe.error_bar < 3 * goal * slope:
                break

    def refine(self) -> None:
        """Measure in small groups, and then alone, the entries that directions left unresolved."""
        prober, evidence = self.prober, self.evidence
        typical = np.median(prober.size[prober.size > 0]) if prober.claim.any() else np.inf

        def unresolved() -> Index:
            hidden = evidence.resolution()
            could_hide_an_entry = hidden > typical / 3
            if prober.is_coarse and evidence.size > FEW:
                return np.flatnonzero(could_hide_an_entry)
            return np.flatnonzero(could_hide_an_entry | prober.unresolved(hidden))

        is_small = evidence.size <= MODEST
        is_settled = evidence.flawed or evidence.is_resolved() or evidence.is_stationary()
        if len(left := unresolved()) > 2 * FEW and (is_small or not is_settled):
            evidence.probes += [prober.direction(group) for group in np.array_split(left, FEW)]
            left = unresolved()
        if is_small or len(left) <= FEW:
            self.measure(left)
