"""Random state-space systems and their records, for tests and benchmarks."""

import numpy as np
from scipy.linalg import block_diag

import regsysid as rs
from regsysid.dynamics.kalman import kalman_gain
from regsysid.dynamics.statespace import StateSpace


def random_system(rng, order, inputs=1, outputs=1, direct=False):
    """Poles of magnitude 0.3 to 0.97, outputs of about unit variance, and a Kalman filter's K."""
    blocks = []
    while (left := order - sum(map(len, blocks))) > 0:
        radius, angle = rng.uniform(0.3, 0.97), rng.uniform(0.05, 2.5)
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        blocks.append(radius * (turn if left > 1 and rng.random() < 0.6 else np.eye(1)))
    A, B = block_diag(*blocks), rng.normal(size=(order, inputs))
    C, D = rng.normal(size=(outputs, order)), direct * rng.normal(size=(outputs, inputs))
    size = np.sqrt(np.sum(StateSpace.of(A, B, C, D).impulse(300) ** 2, axis=(0, 2)))[:, None]
    root = rng.normal(size=(order, order)) / np.sqrt(order)
    K, _ = kalman_gain(A, C / size, root @ root.T, np.eye(outputs))
    return StateSpace.of(A, B, C / size, D / size, K)


def respond(system, u, e, x0=None):
    """y = Gu + He."""
    return system.run(u, x0=x0) + system.noise().run(e)


def record_of(rng, system, samples, noise=0.3, pole=0.0):
    """A record that starts mid-run, about an operating point, with an AR(1) input."""
    outputs, inputs = system.shape
    shaping = StateSpace.of(pole * np.eye(inputs), np.eye(inputs), np.eye(inputs))
    u = np.sqrt(1 - pole**2) * shaping.run(rng.normal(size=(samples + 200, inputs)))
    y = respond(system, u, noise * rng.normal(size=(samples + 200, outputs)))
    return rs.Data(u=u[200:] + 3, y=y[200:] - 5)


def closed_loop(rng, system, gain, samples, reference=1.0, noise=0.3):
    """A record of one input and output under u = r − gain·y."""
    r, e = reference * rng.normal(size=samples), noise * rng.normal(size=samples)
    A, B, C, K = system.A, system.B, system.C, system.K
    loop = StateSpace.of(A - gain * B @ C, B, C, K=K - gain * B)
    y = respond(loop, r[:, None], e[:, None])[:, 0]
    return rs.Data(u=r - gain * y, y=y)
