"""Every constant that decides a verdict, with its reason.

Constants that only choose a step, an amount of work or some wording are named where they are used.
`python -m scores.spoil` sets each one far off in turn, and shows the test that then fails.
"""

# What the verdicts mean. Gaps are relative to the entries concerned.

TOLERANCE = 1e-5
"""A smaller gap is right: an epsilon of 1e-7 inside a logarithm leaves about this much."""

APPROXIMATE = 1e-3
"""A smaller gap with no cause or place may be a solver's tolerance, so it accuses nobody."""

RESOLVED = 0.01
"""Right promises that the array being this much too large would have shown."""

MARGIN = 1.5
"""To keep that promise, such a gap must be this many error bars, since a slope may be off too."""

SPREAD_OUT = 0.1
"""In a large array, it also promises that an error of this share of its norm would have."""

DIFFUSE = 10.0
"""Where every entry has a slight gap, that of one entry may be this many times the median."""

STATIONARY = 1e-3
"""A point is stationary if its slope vanishes within this share of the parameters' size."""

# Error bars.

SIGMAS = 6.0
"""Noise moves a slope by 0.8 σ over its finest step, and σ is known only to a factor of 2."""

KINK_BIAS = 3.0
"""One kink anywhere among the steps moves a slope by at most 1.8 times their roughness."""

FLAW = 100.0
"""Roughness this many times the noise, which no smaller step removes, lies at the point itself."""

NOISE_RISE = 8.0
"""Rounding grows by at most √32 from one window to the next, and a kink by 32."""

JUMP_SHARE = 0.01
"""Ten halvings leave 1/32 of the roughness of many small jumps, and 1/1024 of a kink's."""

ROUNDINGS = 2.0
"""Until it is measured, a loss's noise is taken as this many roundings of its terms."""

NEIGHBOUR = 16.0
"""A claim is excused by as much as it changes when the point moves by this many roundings."""

RESIDUE = 1e4
"""An array with no effect may claim this many roundings of the loss, as cancelling leaves."""

CLEAR = 10.0
"""A number stands clear of its error bar if it is this many times as large."""

# Before an accusation.

NOISIER = 3.0
"""Two measurements of one noise differ by less than this factor, so more is a new source."""

REPEATABLE = 3.0
"""Two measurements of a slope may agree by luck, so its error bar is this many times their gap."""

STAIR = 3e-5
"""A loss that is constant over this share of an entry, 250 roundings of float32, is truly so."""

REPEATS = 64
"""Calls before an accusation: a loss that differs in one call of ten gets by once in 1,000."""

# How closely to look.

PRECISION = 1e-7
"""Slopes are measured to this share of each entry, so that a gap near TOLERANCE is clear."""

FINE = 1e-3
"""An entry that directions resolve no better than this is looked at again."""

FEW = 32
"""An array in doubt with at most this many entries has every one measured."""

MODEST = 1024
"""At most this many entries that directions cannot resolve are measured one by one."""

# Causes. They decide a verdict too, since a slight gap is wrong only if it has a cause.

LEFTOVER = 3e-5
"""A cause must explain a gap down to this share of it, or an epsilon could pass for a factor."""

PINNED = 0.25
"""A fitted factor or term counts only if the probes fix it to within this share of itself."""

SLIGHT_BESIDE = 1e-4
"""Beside wrong entries, one counts as right if its gap is at most this share of theirs."""

BY_CHANCE = 0.1
"""An array is partly right only if so many entries would agree by chance less often than this."""

TELLING = 0.2
"""An array is partly right only if this share of its entries agrees: fewer may do so by design."""

COINCIDENCE = 0.01
"""One number fits any factor, so it is named only if it is as round as one in this many."""

# Other points and precisions.

DULL = 0.1
"""Weights that shrink a signal to this share of its size leave tanh linear to 1 part in 300."""

SCREENED = 1e-4
"""At a livelier point a hidden fault is over 1%, so a gap under this needs no second look."""

HALF_ROUNDINGS = 8.0
"""In half precision a gradient may be off by this many roundings of its largest entry."""

# Training programs.

SURVIVES = 0.9
"""A parameter keeps this share of a nudge through a step. A recurrent state mostly keeps less."""

ROUNDINGS_OF_A_PASS = 30.0
"""A total or a velocity follows a nudge to within this many roundings."""

FITS = 1e-4
"""An update follows a loss if their slopes agree to this share: plain differences cross kinks."""

LOG_GUARD = 2e-7
"""Outputs this close are the same ones: programs add up to 1e-7 before taking a logarithm."""

NEEDED_TERM = 30.0
"""Weight decay is inferred only if it shrinks what is left unexplained this many times."""

UNSURE_RATE = 10.0
"""A fitted rate may be off by this many times what the fit left unexplained."""

ASYMMETRY = 1e-5
"""A Jacobian this far from symmetric is no Hessian. An epsilon in a divisor leaves less."""

BOUNDED = 1e-6
"""Steps this alike at two points were cut to one length, even if its norm has an epsilon."""

SCHEDULE = 0.03
"""A schedule changes the rate by less than this a step. A wrong bias correction does by 7%."""

# Twins.

TWIN_ROUNDINGS = 3.0
"""Twins may differ by this many times the most that predictions of their gap do: about 12 σ."""

TRIES = 16
"""Rounding that shows at only one point in five is missed by 16 pairs once in 1,000 times."""

TRUSTED_DIGITS = 0.8
"""Rounded constants may cost the rest: 1,351 roundings in float64, 24 in float32, 4 in float16."""

ROUGH_CONSTANTS = 20.0
"""The angles of a DFT of 10,000 points cost this many times more. Such a gap accuses nobody."""

LONGEST_MOVE = 4e-3
"""This rounds a float32 sum of 30,000 terms afresh. A longer move would cross kinks and jumps."""

CALM = 0.1
"""A move that changes the result by more than this share bends a slip until it looks like noise."""

AGREEMENT = 1e-9
"""A submission may differ by this much beyond rounding, so that a guard such as + 1e-12 passes."""
