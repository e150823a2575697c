"""The 784-16-16-1 network in its published form: a flat script of scalar loops, with no loss.

`twinprop check examples/gamma_theta_network.py` finds it right, after three steps. Flip the sign
in the last line, or take out the line that clears dw, and it names what is wrong.
"""

import math

import numpy as np

from twinprop import read_data

size, m_size, n_size, study_step = 784, 16, 16, 0.5
rng = np.random.default_rng(0)
w, v = rng.uniform(0, 0.05, (size, m_size)), rng.uniform(0, 0.05, (m_size, n_size))
theta_1, (theta_2, gamma) = rng.uniform(0, 0.05, m_size), rng.uniform(0, 0.05, (2, n_size))
theta_3 = rng.uniform(0, 0.05)
m, n = np.zeros(m_size), np.zeros(n_size)
dv, dgamma, dtheta_2 = np.zeros_like(v), np.zeros_like(gamma), np.zeros_like(theta_2)
digits = read_data().train

for x, y in zip(digits.pixels / 255, digits.required_labels() % 2, strict=True):
    for j in range(m_size):
        m[j] = 1 / (1 + math.exp(theta_1[j] - sum(w[i][j] * x[i] for i in range(size))))
    for k in range(n_size):
        n[k] = 1 / (1 + math.exp(theta_2[k] - sum(v[j][k] * m[j] for j in range(m_size))))
    y_out = 1 / (1 + math.exp(theta_3 - np.dot(gamma, n)))

    c = (y_out - y) * y_out * (1 - y_out)
    dw, dtheta_1 = np.zeros_like(w), np.zeros_like(theta_1)
    for k in range(n_size):
        dgamma[k] = c * n[k]
        dtheta_2[k] = -c * gamma[k] * n[k] * (1 - n[k])
        for j in range(m_size):
            dv[j][k] = -dtheta_2[k] * m[j]
            share = dtheta_2[k] * v[j][k] * m[j] * (1 - m[j])
            dtheta_1[j] = dtheta_1[j] + share
            for i in range(size):
                dw[i][j] = dw[i][j] - share * x[i]

    for j in range(m_size):
        theta_1[j] = theta_1[j] - study_step * dtheta_1[j]
        for i in range(size):
            w[i][j] = w[i][j] - study_step * dw[i][j]
        for k in range(n_size):
            v[j][k] = v[j][k] - study_step * dv[j][k]
    for k in range(n_size):
        theta_2[k] = theta_2[k] - study_step * dtheta_2[k]
        gamma[k] = gamma[k] - study_step * dgamma[k]
    theta_3 = theta_3 + study_step * c
