"""The peak memory of `from_torch` beyond that of the module's own pass, in multiples of the features."""

import argparse
import resource

import torch
from torch_geometric import nn

import uamp


def peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=["GCN", "GraphSAGE", "GAT"], default="GCN")
    parser.add_argument("--nodes", type=int, default=20_000)
    parser.add_argument("--features", type=int, default=1_500)
    options = parser.parse_args()
    torch.manual_seed(0)
    net = getattr(nn, options.model)(options.features, 64, 2, 7).eval()
    # A first small import loads the libraries.
    uamp.from_torch(net, torch.randn(20, options.features), torch.randint(20, (2, 60)))
    x, edges = (
        torch.randn(options.nodes, options.features),
        torch.randint(options.nodes, (2, 4 * options.nodes)),
    )
    with torch.no_grad():
        net(x, edges)
    own = peak_bytes()
    uamp.from_torch(net, x, edges)
    extra = (peak_bytes() - own) / x.nbytes
    print(f"{options.model}: features {x.nbytes / 1e6:.0f} MB, import {extra:.2f} times that")


if __name__ == "__main__":
    main()
