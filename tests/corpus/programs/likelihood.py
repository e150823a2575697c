"""The negative log likelihood of a regression whose noise is learnt too."""

import numpy as np

rng = np.random.default_rng(13)
features, observed = rng.normal(size=(9, 3)), rng.normal(size=9)
params = {"beta": rng.normal(size=3), "gamma": rng.normal(0, 0.3, 3), "shift": np.array([0.2])}


def loss(p):
    mean = features @ p["beta"] + p["shift"]
    variance = np.exp(features @ p["gamma"])
    misfit = (observed - mean) ** 2 / variance
    return 0.5 * np.mean(misfit + np.log(variance)) + 0.05 * p["beta"] @ p["beta"]


def grad(p):
    n = len(observed)
    residual = observed - features @ p["beta"] - p["shift"]
    precision = np.exp(-features @ p["gamma"])
    by_mean = -residual * precision / n
    by_log_variance = (1 - residual**2 * precision) / (2 * n)
    by_beta = features.T @ by_mean + 0.1 * p["beta"]
    by_gamma = features.T @ by_log_variance
    by_shift = by_mean.sum(keepdims=True)
    return {"beta": by_beta, "gamma": by_gamma, "shift": by_shift}
