import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linear_systems import KINDS, free_entries, plain_run, random_system
from numpy.testing import assert_allclose
from scipy.linalg import solve_discrete_lyapunov

from regsysid.dynamics.balancing import Balanced, gramian_root, truncate
from regsysid.dynamics.polynomials import Polynomials, to_polynomials
from regsysid.dynamics.statespace import parallel

channels, seeds = st.integers(1, 3), st.integers(0, 999)
every_kind = pytest.mark.parametrize("kind", KINDS)
Z = 1.2 * np.exp(1j * np.linspace(0, 3, 7))


@every_kind
@given(outputs=channels, inputs=channels, seed=seeds)
def test_the_compiled_run_recovers_the_innovations(kind, outputs, inputs, seed):
    system, rng = random_system(kind, outputs, inputs, seed), np.random.default_rng(seed)
    u, e = rng.normal(size=(30, inputs)), rng.normal(size=(30, outputs))
    e[rng.random(e.shape) < 0.2] = 0
    y = plain_run(system, u, e)
    predicted = system.realize().run(u, np.where(e == 0, np.nan, y))
    assert_allclose(y - predicted, e, atol=1e-9)
    assert_allclose(system.plant().run(u), plain_run(system, u, 0 * e), atol=1e-9)


@every_kind
@given(outputs=channels, inputs=channels, seed=seeds)
def test_every_form_of_a_system_has_its_frequency_response(kind, outputs, inputs, seed):
    system = random_system(kind, outputs, inputs, seed)
    realized, wanted = system.realize(), system.frequency(Z)
    series = np.tensordot(Z[:, None] ** -np.arange(150), realized.impulse(150), 1)
    assert_allclose(series, wanted[..., :inputs], atol=1e-8)
    assert_allclose(realized.with_lags(0 * realized.lags).frequency(Z), wanted, atol=1e-8)
    columns = slice(inputs if outputs > 1 else None)
    back = to_polynomials(realized).frequency(Z)
    assert_allclose(back[..., columns], wanted[..., columns], atol=1e-6)


@every_kind
@pytest.mark.parametrize("shape", [(1, 1), (2, 3)])
def test_tangents_are_derivatives(kind, shape):
    system = random_system(kind, *shape, seed=1)
    entries, directions = free_entries(system), np.zeros((2, len(system.vector)))
    directions[:, entries] = np.random.default_rng(0).normal(size=(2, len(entries)))
    tangents = np.moveaxis(system.tangents(Z, slice(None))(directions), -1, 0)
    for direction, tangent in zip(directions, tangents, strict=True):
        up, down = (system.with_vector(system.vector + h * direction) for h in (1e-6, -1e-6))
        assert_allclose(tangent, (up.frequency(Z) - down.frequency(Z)) / 2e-6, atol=1e-5)


def test_systems_with_different_dead_times_add():
    first, second = (random_system("state space", 2, 2, seed) for seed in (0, 1))
    total = first.frequency(Z) + second.frequency(Z) - np.eye(2, 4, k=2)
    assert_allclose(parallel([first, second]).frequency(Z), total, atol=1e-10)


def test_the_gramian_is_the_discrete_one():
    system = random_system("state space", 2, 2, seed=3)
    root = gramian_root(system.A, system.B)
    assert_allclose(root @ root.T, solve_discrete_lyapunov(system.A, system.B @ system.B.T))


@given(order=st.integers(0, 6), seed=seeds)
def test_truncation_stays_within_twice_the_dropped_hankel_values(order, seed):
    plant = random_system("bj", 2, 2, seed).plant()
    balanced, z = Balanced(plant), Z / 1.2
    error = (balanced.truncated(order).frequency(z) - plant.frequency(z))[..., :2]
    assert np.linalg.norm(error, 2, axis=(1, 2)).max() <= 2 * balanced.hankel[order:].sum() + 1e-9


def test_truncation_keeps_an_integrator_and_an_unstable_pole():
    a = np.poly([1.0, 1.1, 0.5, 0.2])
    system = Polynomials.of(np.r_[0, np.poly([0.2])], a=a, c=np.poly([0.2])).realize()
    small = truncate(system, 3)
    assert_allclose(small.poles, [1.1, 1.0, 0.5], atol=0.3)
    assert_allclose(small.poles[:2], [1.1, 1.0], atol=1e-9)
    assert_allclose(truncate(system, 4).frequency(Z), system.frequency(Z), atol=1e-8)


@pytest.mark.parametrize("poles", [[0.999, 0.99, 0.98, 0.97, 0.95], [0.999, 0.998, 0.997, 0.996]])
def test_a_polynomial_with_crowded_poles_is_balanced(poles):
    system, z = Polynomials.of([0, np.poly(poles).sum()], f=np.poly(poles)), 1.001 * Z / abs(Z)
    balanced = Balanced(system.plant()).truncated(len(poles))
    assert_allclose(balanced.frequency(z)[..., 0], system.frequency(z)[..., 0], atol=1e-3)
    assert balanced.radius == pytest.approx(0.999, abs=1e-4)
