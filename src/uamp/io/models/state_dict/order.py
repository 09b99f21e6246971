"""Put modules in the order of the forward pass. The order of a state dict's keys says nothing about it."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from uamp.errors import UampError
from uamp.io.models.state_dict.modules import BATCH_NORM, Module, family

MOST_BEGINNINGS = 1000  # The most partial orderings to track at once. Their number can grow factorially.


def stated_order(modules: Mapping[str, Module], names: Sequence[str]) -> list[Module]:
    if unknown := [name for name in names if name not in modules]:
        raise UampError(f"`layer_order=` names {unknown[0]!r}, but the layers are {_listed(modules)}")
    if missing := [name for name in modules if name not in names]:
        raise UampError(f"`layer_order=` must name every layer, and leaves out {', '.join(missing)}")
    ordered = [modules[name] for name in names]
    for module, following in pairwise(ordered):
        if module.outputs != following.inputs:
            raise UampError(
                f"{module.name} gives {module.outputs} channels, so {following.name}, which takes "
                f"{following.inputs}, cannot follow it in `layer_order=`"
            )
    return ordered


def only_order(modules: Mapping[str, Module]) -> list[Module]:
    """The one order in which the widths chain, numbered names count up, and no two batch norms meet."""
    families: dict[tuple[str, ...], list[Module]] = {}
    for name in sorted(modules, key=lambda name: ([*map(int, re.findall(r"\d+", name))], name)):
        families.setdefault(family(name), []).append(modules[name])
    orders: list[tuple[list[Module], list[list[Module]]]] = [([], list(families.values()))]
    for _ in modules:
        orders = [
            ([*placed, queue[0]], [other[1:] if other is queue else other for other in waiting])
            for placed, waiting in orders
            for queue in waiting
            if queue and (not placed or _can_follow(placed[-1], queue[0]))
        ]
        if len(orders) > MOST_BEGINNINGS:
            raise UampError(f"the order of {_listed(modules)} is ambiguous: give it with `layer_order=`")
    if not orders:
        raise UampError(
            f"the layers {_listed(modules)} form no single chain. Skip connections and branches are not "
            "supported; if only the names mislead, give the order with `layer_order=`"
        )
    if len(orders) > 1:
        first, second = (",".join(module.name for module in placed) for placed, _ in orders[:2])
        raise UampError(
            "the order of the layers is ambiguous, and the state dict does not record it: "
            f"give it, such as `layer_order={first}` or `layer_order={second}`"
        )
    return orders[0][0]


def _can_follow(module: Module, following: Module) -> bool:
    return module.outputs == following.inputs and not module.kind == following.kind == BATCH_NORM


def _listed(modules: Mapping[str, Module]) -> str:
    return ", ".join(f"{name} ({module.inputs} -> {module.outputs})" for name, module in modules.items())
