"""Appendix H: how far the cells' shares in a dependent sample stray from their probabilities."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
from jaxtyping import Float


def log_deviation_bound(*, log_cells: float, colours: int, sample_size: int, delta: float) -> float:
    """ln s, where the L1 distance of shares from probabilities stays below s with probability 1 - delta.

    Lemma 1 solved for its threshold: `s² = 2 chi / n * ((K + 1) ln 2 + ln(1 / delta))`.
    """
    log_terms = np.logaddexp(log_cells + math.log(math.log(2)), math.log(math.log(2 / delta)))
    return float(math.log(2 * colours / sample_size) + log_terms) / 2


def simulate_deviations(
    *, cells: int, colours: int, cliques: int, trials: int, rng: np.random.Generator
) -> Float[np.ndarray, " trials"]:
    """Sample the L1 distance of shares from probabilities, under the most dependence `colours` allows.

    The cells are equally likely. The sample is cliques of `colours` nodes, and each clique falls in one cell.
    """
    counts = colours * rng.multinomial(cliques, np.full(cells, 1 / cells), size=trials)
    return np.abs(counts / (colours * cliques) - 1 / cells).sum(axis=1)


def check_by_simulation(*, delta: float, trials: int, seed: int) -> Iterator[dict[str, float]]:
    """How often the bound fails, beside how often it would if it ignored the dependence."""
    rng = np.random.default_rng(seed)
    for cells, colours, sample_size in product((2, 10, 50), (1, 4, 20), (1_000, 10_000)):
        deviations = simulate_deviations(
            cells=cells, colours=colours, cliques=sample_size // colours, trials=trials, rng=rng
        )
        bound, ignoring_dependence = (
            math.exp(
                log_deviation_bound(
                    log_cells=math.log(cells), colours=chi, sample_size=sample_size, delta=delta
                )
            )
            for chi in (colours, 1)
        )
        yield {
            "K": cells,
            "chi": colours,
            "sample_size": sample_size,
            "delta": delta,
            "trials": trials,
            "bound": bound,
            "quantile": float(np.quantile(deviations, 1 - delta)),
            "exceeded": float(np.mean(deviations >= bound)),
            "exceeded_without_chi": float(np.mean(deviations >= ignoring_dependence)),
        }
