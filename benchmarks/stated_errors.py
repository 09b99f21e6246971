"""The default error bars, intervals and flip probabilities against 20,000 draws through PyTorch."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from scipy import special
from torch import Tensor, nn
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GAT, GCN, GraphSAGE

import uamp
from uamp.noise.kinds import Noise

DRAWS, AT_ONCE = 20_000, 250
CLUB = KarateClub()[0]
MODELS: dict[str, Callable[[], nn.Module]] = {
    "GCN": partial(GCN, 34, 16, 2, 4),
    "GraphSAGE": partial(GraphSAGE, 34, 16, 2, 4),
    "GraphSAGE, 4 layers of tanh": partial(GraphSAGE, 34, 16, 4, 4, act="tanh"),
    "GAT": partial(GAT, 34, 16, 2, 4),
}
NOISES: dict[str, tuple[Noise, Callable[[Tensor], Tensor]]] = {
    "Gaussian, 0.2": (uamp.IndependentNoise(0.2), lambda x: x + 0.2 * torch.randn_like(x)),
    "2% of the bits": (uamp.FlipNoise(0.02), lambda x: (x - 1.0 * (torch.rand_like(x) < 0.02)).abs()),
}


def trained(net: nn.Module) -> nn.Module:
    optimiser = torch.optim.Adam(net.parameters(), lr=0.01)
    for _ in range(100):
        optimiser.zero_grad()
        F.cross_entropy(net(CLUB.x, CLUB.edge_index), CLUB.y).backward()
        optimiser.step()
    return net.eval().requires_grad_(False)


def drawn_logits(net: nn.Module, add_noise: Callable[[Tensor], Tensor]) -> np.ndarray:
    """On many copies of the graph at once."""
    copies = CLUB.x.repeat(AT_ONCE, 1)
    edges = torch.cat([CLUB.edge_index + 34 * copy for copy in range(AT_ONCE)], dim=1)
    logits = [net(add_noise(copies), edges) for _ in range(DRAWS // AT_ONCE)]
    return torch.cat(logits).reshape(DRAWS, 34, -1).double().numpy()


def compared(net: nn.Module, noise: Noise, logits: np.ndarray) -> dict[str, str]:
    model = uamp.from_torch(net, CLUB.x, CLUB.edge_index)
    moments = uamp.propagate(model, model.graph, CLUB.x, noise)
    table, (low, high) = uamp.node_table(model, model.graph, CLUB.x, moments), moments.interval(0.95)
    assert moments.accuracy
    mean, std = logits.mean(axis=0), logits.std(axis=0, ddof=1)
    # A gap's standard error has the reference's own in it.
    own = np.array([std, ((logits - mean) ** 2).std(axis=0) / (2 * std)]) / np.sqrt(DRAWS)
    gaps = np.array([moments.mean - mean, np.sqrt(moments.variance) - std])
    scores = np.abs(gaps) / np.hypot(own, np.array([moments.mean_error, moments.std_error]))
    flips = (logits.argmax(axis=2) != net(CLUB.x, CLUB.edge_index).argmax(dim=1).numpy()).mean(axis=0)
    held = ((low <= logits) & (logits <= high)).mean(axis=0)
    return {
        "error": f"{np.linalg.norm(gaps[1]) / np.linalg.norm(std):.1%}",
        "stated": f"{moments.accuracy.std:.1%}",
        "within 2 errors": f"{np.mean(scores < special.ndtri(0.975)):.0%}",
        "largest gap": f"{scores.max():.1f}",
        "flips inside": f"{(table['flip_low'].le(flips) & table['flip_high'].ge(flips)).sum()} of 34",
        "over 5%": f"{(table['flip_probability'] > 0.05).sum()} ({(flips > 0.05).sum()})",
        "least held": f"{held.min():.1%}",
    }


def main() -> None:
    torch.manual_seed(0)
    nets = {name: trained(build()) for name, build in MODELS.items()}
    rows = [
        {"model": name, "noise": kind} | compared(net, noise, drawn_logits(net, add_noise))
        for name, net in nets.items()
        for kind, (noise, add_noise) in NOISES.items()
    ]
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main()
