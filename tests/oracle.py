"""The paper's formulas, taken literally: dense Kronecker matrices, and no code from the library."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import integrate, linalg, optimize, special

import uamp

ACTIVATIONS = ["relu", "gelu", "tanh", "sigmoid"]
EXPANSIONS = ["t1", "t2-tr", "1d-t1", "1d-t2-tr", "1d-t2-gc", "ptpe"]
NOISES = ["independent", "correlated", "coupled"]


def normal_pdf(x):
    return np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)


def derivatives(activation, x):
    """f, f' and f'', with the Taylor methods' softplus for ReLU."""
    if activation == "relu":
        s = special.expit(20 * x)
        return np.array([np.logaddexp(0, 20 * x) / 20, s, 20 * s * (1 - s)])
    if activation == "gelu":
        cdf = (1 + special.erf(x / np.sqrt(2))) / 2
        return np.array([x * cdf, cdf + x * normal_pdf(x), (2 - x**2) * normal_pdf(x)])
    if activation == "tanh":
        t = np.tanh(x)
        return np.array([t, 1 - t**2, -2 * t * (1 - t**2)])
    if activation == "leaky_relu":
        return 0.99 * derivatives("relu", x) + 0.01 * np.array([x, np.ones_like(x), np.zeros_like(x)])
    if activation == "elu":
        grown = np.exp(np.minimum(x, 0))
        return np.array([np.where(x > 0, x, grown - 1), grown, grown * (x <= 0)])
    if activation == "gelu_tanh":
        u, u1, u2 = np.sqrt(2 / np.pi) * np.array([x + 0.044715 * x**3, 1 + 0.134145 * x**2, 0.26829 * x])
        t, t1, t2 = derivatives("tanh", u)
        return np.array([x * (1 + t), 1 + t + x * t1 * u1, 2 * t1 * u1 + x * (t2 * u1**2 + t1 * u2)]) / 2
    s = special.expit(x)
    s1, s2 = s * (1 - s), s * (1 - s) * (1 - 2 * s)
    others = {"silu": [x * s, s + x * s1, 2 * s1 + x * s2], "softplus": [np.logaddexp(0, x), s, s1]}
    return np.array(others.get(activation, [s, s1, s2]))


def function(activation, x):
    leak = {"relu": 0, "leaky_relu": 0.01}.get(activation)
    return derivatives(activation, x)[0] if leak is None else np.maximum(x, leak * x)


def expectations(activation, mean, variance):
    """E f, E f' and E f'' by quadrature over a standard normal z, for variances up to about 100."""
    std = np.sqrt(variance.clip(min=0))
    if activation != "relu":
        z = np.linspace(-9, 9, 2001)[:, None]
        return integrate.trapezoid(derivatives(activation, mean + std * z) * normal_pdf(z), z[:, 0], axis=1)
    # Gauss-Legendre on the side of the kink where ReLU is the identity. Its f'' is a point mass at 0.
    safe = np.where(std > 0, std, 1)
    kink = np.where(std > 0, -mean / safe, np.where(mean > 0, -9, 9)).clip(-9, 9)
    points, weights = np.polynomial.legendre.leggauss(80)
    z = kink + (points[:, None] + 1) * (9 - kink) / 2
    mass = weights[:, None] * (9 - kink) / 2 * normal_pdf(z)
    return np.array([(mass * (mean + std * z)).sum(0), mass.sum(0), (std > 0) * normal_pdf(kink) / safe])


@dataclass
class Case:
    edges: np.ndarray
    edge_weights: np.ndarray
    features: np.ndarray
    layers: list
    activation: str
    noise: object
    input_cov: np.ndarray

    @property
    def arguments(self):
        graph = uamp.Graph.from_edges(self.edges, len(self.features), self.edge_weights)
        return uamp.GCN.from_weights(self.layers, self.activation), graph, self.features, self.noise

    @property
    def operator(self):
        looped = np.eye(len(self.features))
        for (source, target), weight in zip(self.edges, self.edge_weights, strict=True):
            looped[target, source] = weight if source == target else looped[target, source] + weight
        degrees = looped.sum(axis=1)
        return looped / np.sqrt(np.outer(degrees, degrees))

    def logits(self, x):
        operator = self.operator
        for index, (weight, bias) in enumerate(self.layers):
            x = operator @ (function(self.activation, x) if index else x) @ weight + bias
        return x

    @property
    def noise_field(self):
        return self.noise.on(self.arguments[1], np.arange(len(self.features)), self.features)

    def with_noise_scaled(self, factor):
        if isinstance(self.noise, uamp.IndependentNoise):
            noise = uamp.IndependentNoise(factor * self.noise.std)
        else:
            noise = type(self.noise)(**vars(self.noise) | {"cov": factor**2 * self.noise.cov})
        return replace(self, noise=noise, input_cov=factor**2 * self.input_cov)

    def convolved(self, hops):
        """Each node's mean and covariance after `S^hops`."""
        power, width = np.linalg.matrix_power(self.operator, hops), self.features.shape[1]
        linear = np.kron(power, np.eye(width))
        return power @ self.features, node_blocks(linear @ self.input_cov @ linear.T, width)

    def sample_inputs(self, draws, seed):
        rng = np.random.default_rng(seed)
        flat = rng.multivariate_normal(self.features.ravel(), self.input_cov, draws, method="eigh")
        return flat.reshape(draws, *self.features.shape)

    def moments(self, method):
        """The mean as (nodes, classes), and the whole covariance."""
        nodes = len(self.features)
        mean, cov, shift = self.features.ravel(), self.input_cov, np.zeros(self.features.size)
        for index, (weight, bias) in enumerate(self.layers):
            if index:
                mean, cov, shift = self._activate(method, mean, cov, shift)
            linear = np.kron(self.operator, weight.T)
            mean, cov, shift = linear @ mean + np.tile(bias, nodes), linear @ cov @ linear.T, linear @ shift
        return (mean + shift).reshape(nodes, -1), cov - np.outer(shift, shift)

    def _activate(self, method, mean, cov, shift):
        v = np.diag(cov)
        f, d1, d2 = (
            expectations(self.activation, mean, v) if method == "ptpe" else derivatives(self.activation, mean)
        )
        u = d2 * v / 2
        first_order = np.outer(d1, d1) * cov
        closure = first_order + np.outer(d2, d2) * cov**2 / 2
        return {
            "t1": (f, first_order, shift),
            "1d-t1": (f, first_order, shift),
            "t2-tr": (f, first_order, d1 * shift + u),
            "1d-t2-tr": (f + u, first_order - np.outer(u, u), shift),
            "1d-t2-gc": (f + u, closure, shift),
            "ptpe": (f, closure, shift),
        }[method]


def random_case(seed, activation="relu", convolutions=3, noise="independent", nodes=14, degree=1.5):
    """A directed, weighted graph with repeats, loops, an isolated last node and some zero noise."""
    rng = np.random.default_rng([seed, convolutions, NOISES.index(noise), ACTIVATIONS.index(activation)])
    edges = rng.integers(nodes - 1, size=(int(degree * nodes), 2))
    edge_weights = rng.uniform(0.5, 2, len(edges))
    widths = rng.integers(2, 6, convolutions + 1)
    layers = [
        (rng.normal(size=(a, b)) * 1.5 / np.sqrt(a), rng.normal(size=b) / 5) for a, b in pairwise(widths)
    ]
    width = widths[0]
    if noise == "independent":
        std = rng.uniform(0.1, 0.4, (nodes, width)) * (rng.random((nodes, width)) < 0.8)
        std[[0, -1]] = 0
        given, cov = uamp.IndependentNoise(std), np.diag(std.ravel() ** 2)
    else:
        factors = rng.normal(size=(nodes, width, width - 1)) / 5
        factors[0] = 0
        blocks = factors @ factors.mT
        given, cov = uamp.CorrelatedNoise(blocks), linalg.block_diag(*blocks)
    if noise == "coupled":
        precision = np.eye(nodes)
        for (source, target), weight in zip(edges, edge_weights, strict=True):
            difference = np.eye(nodes)[source] - np.eye(nodes)[target]
            precision += 0.7 * weight / 2 * np.outer(difference, difference)
        given = uamp.GraphCoupledNoise(blocks[1], coupling=0.7)
        cov = np.kron(np.linalg.inv(precision), blocks[1])
    return Case(edges, edge_weights, rng.normal(size=(nodes, width)), layers, activation, given, cov)


def node_blocks(cov, classes):
    nodes = len(cov) // classes
    return np.einsum("icid->icd", cov.reshape(nodes, classes, nodes, classes))


def wasserstein(first, second, p=1, norm=2):
    """W_p between two clouds of equally many points, as an assignment problem."""
    cost = np.linalg.norm(first[:, None] - second, norm, axis=-1) ** p
    return cost[optimize.linear_sum_assignment(cost)].mean() ** (1 / p)


def assert_close(actual, expected, tolerance=1e-7):
    """Agreement in relative Frobenius norm."""
    assert np.shape(actual) == np.shape(expected)
    assert np.linalg.norm(actual - np.asarray(expected)) <= tolerance * np.linalg.norm(expected)


def share_of_flips(case, certificate, draws):
    """Draw the noise, and attack each node of each draw: the draws are the components of one graph."""
    nodes = len(case.features)
    edges = (case.edges + nodes * np.arange(draws)[:, None, None]).reshape(-1, 2)
    graph = uamp.Graph.from_edges(edges, nodes * draws, np.tile(case.edge_weights, draws))
    noisy = case.sample_inputs(draws, seed=0).reshape(nodes * draws, -1)
    attack = uamp.attack(case.arguments[0], graph, noisy, norm=certificate.norm)
    relabelled = attack.label.reshape(draws, nodes) != certificate.label
    flipped = relabelled | (attack.radius.reshape(draws, nodes) < certificate.radius)
    return flipped.mean(axis=0)[(certificate.radius > 0) & np.isfinite(certificate.radius)]
