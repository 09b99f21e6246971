"""Power flows of the IEEE 30- and 118-bus cases under random loads, some with a line out.

pandapower needs an older pandas than uamp's lock file has, so run this in an environment of its own.
It needs no uamp. The benchmarks of ranges, risks and calibration read its files through `_grids.py`.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandapower
import pandapower.networks
import pandapower.topology

SCENARIOS, SHARE_WITH_OUTAGE = 2400, 0.25
DEMAND, EACH_LOAD = (0.7, 1.3), (0.85, 1.15)  # Factors on all loads together, and on each.


def branches(net: Any) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the lines and then of the transformers, and their resistance, reactance and charging."""
    table = net._ppc["branch"].real
    return table[:, :2].astype(int), table[:, 2:5]


def buses(net: Any) -> np.ndarray:
    """In per unit: active and reactive load, generation, the set voltage less 1, its presence, and shunts."""

    def at_buses(table: Any, values: Any) -> np.ndarray:
        return np.bincount(table.bus.astype(int), values, len(net.bus))

    held = net.gen, net.ext_grid
    return np.column_stack(
        [
            at_buses(net.load, net.load.p_mw / net.sn_mva),
            at_buses(net.load, net.load.q_mvar / net.sn_mva),
            at_buses(net.gen, net.gen.p_mw / net.sn_mva),
            sum(at_buses(table, table.vm_pu - 1) for table in held),
            sum(at_buses(table, None) for table in held),
            at_buses(net.shunt, net.shunt.q_mvar / net.sn_mva),
        ]
    )


def scenarios(net: Any, rng: np.random.Generator) -> dict[str, Any]:
    """Independent draws. One whose outage cuts a bus off, or that has no solution, is drawn again."""
    pandapower.runpp(net, numba=False)
    ends, lines = branches(net)
    loads, generation = net.load[["p_mw", "q_mvar"]].copy(), net.gen.p_mw.copy()
    found: list[tuple] = []
    while len(found) < SCENARIOS:
        demand = rng.uniform(*DEMAND)
        net.load[loads.columns] = loads * demand * rng.uniform(*EACH_LOAD, loads.shape)
        net.gen["p_mw"] = generation * demand
        outage = rng.integers(len(net.line)) if rng.random() < SHARE_WITH_OUTAGE else -1
        net.line["in_service"] = np.arange(len(net.line)) != outage
        if outage >= 0 and pandapower.topology.unsupplied_buses(net):
            continue
        try:
            pandapower.runpp(net, numba=False)
        except pandapower.LoadflowNotConverged:
            continue
        found.append((buses(net), net.res_bus.vm_pu.to_numpy().copy(), outage))
    features, voltages, outages = map(np.array, zip(*found, strict=True))
    return {"ends": ends, "lines": lines, "buses": features, "voltages": voltages, "outages": outages}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=Path("results/grids"))
    cache = parser.parse_args().cache
    cache.mkdir(parents=True, exist_ok=True)
    for size in (30, 118):
        net = getattr(pandapower.networks, f"case{size}")()
        np.savez(cache / f"ieee{size}.npz", **scenarios(net, np.random.default_rng(size)))


if __name__ == "__main__":
    main()
