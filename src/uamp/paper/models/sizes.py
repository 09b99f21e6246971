"""A GCN of the paper, as its tables name it."""

from typing import NamedTuple

from uamp.graphs.dataset import Dataset


class GCNSize(NamedTuple):
    dataset: str
    layers: int
    """The number of hidden layers. There is one convolution more."""
    hidden: int
    activation: str

    def widths(self, data: Dataset) -> list[int]:
        return [data.features.shape[1], *[self.hidden] * self.layers, data.num_classes]

    def columns(self) -> dict[str, str | int]:
        return {"dataset": self.dataset, "model": "gcn"} | self._asdict()
