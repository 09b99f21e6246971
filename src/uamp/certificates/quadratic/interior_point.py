"""Choose the multipliers by a primal-dual interior-point method. It may be rough: its answer is checked."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy import linalg

from uamp.certificates.quadratic.program import Forms, Lagrangian, Multipliers, Program

GAP = 0.005  # The duality gap to stop at, where eps is 1.
MOST_STEPS = 60
RIDGE = 1e-6  # It keeps the covariance regular, and the answer clear of the check's margin.
TO_BOUNDARY = 0.85
FIRST_GAP = 50.0  # The start is infeasible, and its steps are short unless the gap is far larger than that.

Parts = Float[np.ndarray, "2*units 2*units"]
"""Between the forms r and n."""


@dataclass(frozen=True, eq=False)
class Dual:
    """With noise, `value` is Chernoff's bound at the exponent `1 / (2 price)`, up to a constant."""

    program: Program
    multipliers: Multipliers
    price: float
    """What noise of one standard deviation costs, beside the squared perturbation. 0 stands for no noise."""

    @cached_property
    def quiet(self) -> Lagrangian:
        return Lagrangian(self.program, self.multipliers, self.program.attack)

    @cached_property
    def noisy(self) -> Lagrangian:
        if not self.price:
            return self.quiet
        return Lagrangian(
            self.program, self.multipliers, self.program.attack + self.program.noise / self.price
        )

    @cached_property
    def value(self) -> float:
        integral = self.price * (self.noisy.log_determinant - self.quiet.log_determinant)
        return float(self.noisy.terms.sum() + integral - self.program.excess(self.multipliers))

    def moved(self, step: Multipliers, length: float) -> Self:
        """It raises `LinAlgError` where the Lagrangian is not convex."""
        pairs = zip(self.multipliers, step, strict=True)
        new = replace(self, multipliers=Multipliers(*(now + length * change for now, change in pairs)))
        _ = new.noisy
        return new


class Primal(NamedTuple):
    """The relaxation takes the forms for random. These are their mean, and half of their covariance."""

    mean: Forms
    spread: Parts

    def moved(self, step: "Primal", length: float) -> "Primal":
        """It raises `LinAlgError` where the covariance is not positive."""
        new = Primal(self.mean + length * step.mean, self.spread + length * step.spread)
        linalg.cholesky(new.spread, check_finite=False)
        return new


def best_dual(program: Program, price: float, enough: float) -> Dual:
    """It stops early at a value of `enough`."""
    program = replace(program, attack=program.attack + RIDGE * np.eye(program.units + 1))
    pairs, sigma, infeasible = 5 * program.units + 1, 0.5, 1.0
    weight, mean = FIRST_GAP / pairs, np.append(program.ends / 3, -0.1)
    sides, margin = (weight / each for each in _slacks(program, mean))
    best = dual = Dual(program, Multipliers(_convex_products(program, price), sides, margin), price)
    with suppress(linalg.LinAlgError), np.errstate(all="ignore"):
        primal = Primal(mean, weight * dual.noisy.inverse[:-1, :-1])
        for _ in range(MOST_STEPS):
            if best.value >= enough - GAP or max(pairs * weight, infeasible) < GAP:
                break
            of_dual, of_primal = _newton(dual, primal, sigma * weight)
            before, after = (_slacks(program, primal.mean + k * of_primal.mean) for k in (0, 1))
            length = min(
                _longest(dual, of_dual, dual.multipliers, of_dual),
                _longest(
                    primal, of_primal, before, [new - old for old, new in zip(before, after, strict=True)]
                ),
            )
            dual, primal = dual.moved(of_dual, length), primal.moved(of_primal, length)
            weight, infeasible = weight * (1 - length * (1 - sigma)), infeasible * (1 - length)
            sigma, best = np.clip((1 - length) ** 2, 0.1, 0.6), (dual if dual.value > best.value else best)
    return best


def _slacks(program: Program, z: Forms) -> tuple[Float[np.ndarray, "3 units"], Float[np.ndarray, "1"]]:
    """Of the sides and of the lost margin."""
    parts = z[:-1].reshape(2, -1)
    chord = 1 + program.chord_excess - (parts / program.ends).sum(axis=0)
    return np.vstack([parts, chord]), program.margin_excess - z[-1:]


def _convex_products(program: Program, price: float) -> Float[np.ndarray, " units"]:
    """With their reciprocals N and the units' weights B, `N > B N B' + gram / 2` gives convexity."""
    gram = (program.attack + program.noise / (price or 1))[:-1, :-1]
    earlier, reciprocals = (
        program.on_relus[program.units : -1] - np.eye(program.units),
        np.zeros(program.units),
    )
    for _ in range(program.units):  # Each round settles one more layer.
        last, reciprocals = (
            reciprocals,
            2 * np.abs((earlier * reciprocals) @ earlier.T + gram / 2).sum(axis=1),
        )
        if np.allclose(last, reciprocals):
            break
    return 1 / (reciprocals + 0.01)


def _newton(dual: Dual, primal: Primal, weight: float) -> tuple[Multipliers, Primal]:
    """Towards the central point at which each constraint's slack times its multiplier is `weight`.

    The unknowns are the changes of the Lagrangian's gradient in the forms, and of the products. The sides
    meet the others only within their own unit, and are eliminated.
    """
    program, (_, sides, margin), units = dual.program, dual.multipliers, dual.program.units
    inverse, z = dual.noisy.inverse, dual.noisy.minimiser
    parts, wanted = primal.mean[:-1].reshape(2, -1), z[:-1].reshape(2, -1)
    on_products = (
        (parts[::-1] * wanted).sum(axis=0) - parts.prod(axis=0) + 2 * weight * inverse.diagonal(units)[:units]
    )
    curvature = _paired(primal.spread, inverse[:-1, :-1])
    for sign, each in [(1, dual.noisy), (-1, dual.quiet)] if dual.price else []:
        on_products += 2 * sign * dual.price * each.inverse.diagonal(units)[:units]
        curvature += sign * dual.price * _paired(each.inverse[:-1, :-1], each.inverse[:-1, :-1])
    (now_sides, now_margin), (then_sides, then_margin) = _slacks(program, primal.mean), _slacks(program, z)

    # For each unit, `effect` takes the sides to the gradient, and `free` is their step if nothing else moves.
    identity = np.broadcast_to(np.eye(2), (units, 2, 2))
    effect = np.concatenate([-identity, 1 / program.ends.T[..., None]], axis=2)
    compliance = (sides / now_sides).T[..., None]
    free = compliance * (weight / sides - then_sides).T[..., None]
    stiffness = np.linalg.inv(effect @ (compliance * effect.mT))
    mixing = np.concatenate([identity, -parts[::-1].T[..., None]], axis=2)
    places = np.arange(units)[:, None] + np.array([0, units, 2 * units + 1])

    hessian = linalg.block_diag(inverse, curvature)
    hessian[places[:, :, None], places[:, None]] += mixing.mT @ stiffness @ mixing
    hessian[2 * units, 2 * units] += now_margin[0] / margin[0]
    gradient = np.concatenate([np.zeros(2 * units), weight / margin - then_margin, on_products])
    gradient[places] += (mixing.mT @ stiffness @ effect @ free)[..., 0]
    factor = linalg.cho_factor(hessian.T, overwrite_a=True, check_finite=False)
    solved = linalg.cho_solve(factor, gradient, check_finite=False)

    of_sides = free + compliance * (effect.mT @ stiffness @ (mixing @ solved[places, None] - effect @ free))
    of_gradient, of_products = np.split(solved, [2 * units + 1])
    turned = primal.spread @ (np.tile(of_products, 2)[:, None] * np.roll(inverse[:-1, :-1], units, axis=0))
    of_spread = weight * inverse[:-1, :-1] - primal.spread - (turned + turned.T) / 2
    of_mean = z - primal.mean - inverse @ of_gradient
    return Multipliers(of_products, of_sides[..., 0].T, of_gradient[-1:]), Primal(of_mean, of_spread)


def _paired(first: Parts, second: Parts) -> Float[np.ndarray, "units units"]:
    """`trace(first @ E[i] @ second @ E[j])`, where `E[i]` swaps unit i's r and n and drops the others."""
    shape = 2, len(first) // 2, 2, len(first) // 2
    return np.einsum("aibj,aibj->ij", first.reshape(shape), second.reshape(shape)[::-1, :, ::-1])


def _longest(point: Any, step: Any, positive: Sequence[np.ndarray], changes: Sequence[np.ndarray]) -> float:
    """A length of the step that stays well inside the cone, and keeps those arrays positive."""
    fastest = max(np.max(-change / now, initial=0) for now, change in zip(positive, changes, strict=True))
    for length in 0.75 ** np.arange(20) / max(fastest, TO_BOUNDARY):
        with suppress(linalg.LinAlgError):
            point.moved(step, length)
            return TO_BOUNDARY * length
    raise linalg.LinAlgError("no step stays inside")
