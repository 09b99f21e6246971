"""The lines that a command prints."""

from pathlib import Path

import numpy as np
import pandas as pd

from uamp.graphs.dataset import Dataset
from uamp.reporting.flips import AT_RISK, CONFIDENCE

SHOWN_ROWS = 5


def show(topic: str, text: str) -> None:
    printable = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    print(f"{topic + ':':13}{printable}".replace("\n", "\n" + " " * 13))


def show_data(data: Dataset) -> None:
    graph, labelled = data.graph, np.sum(data.labels >= 0)
    parts = [
        f"{graph.num_nodes:,} {'' if graph.names is None else 'named '}nodes",
        f"{len(graph.edges):,} {'' if (graph.weights == 1).all() else 'weighted '}directed edges",
        f"{data.features.shape[1]:,} features",
        *[f"{labelled:,} labels"] * bool(labelled),
    ]
    show("data", ", ".join(parts))


def show_risks(table: pd.DataFrame) -> None:
    risk = table["flip_probability"]
    columns = table.columns.intersection(
        [table.columns[0], "source", "target", "label", "radius", "runner_up", "margin", "margin_std"]
    )
    worst = table.loc[
        risk.nlargest(SHOWN_ROWS).index, [*columns, "flip_probability", "flip_low", "flip_high"]
    ]
    unsure = ((table["flip_low"] <= AT_RISK) & (table["flip_high"] > AT_RISK)).sum()
    doubt = f" ({unsure:,} too close to it to be sure)" * bool(unsure)
    show(
        "flips",
        f"noise changes the label of {(risk > AT_RISK).sum():,} of {len(table):,} {table.columns[0]}s "
        f"with a probability above {AT_RISK:g}{doubt}. The likeliest, with {CONFIDENCE:.0%} intervals:\n"
        + worst.to_string(index=False, float_format="{:.3g}".format, max_colwidth=24),
    )


def show_accuracy(table: pd.DataFrame, how: str = "without noise") -> pd.Series:
    """Returns whether the label is right, for the rows that have a true one."""
    right = (table["label"] == table["true_label"])[table["true_label"] != ""]
    show("accuracy", f"{share(right.sum(), len(right))} {how}")
    return right


def show_written(*paths: Path | None) -> None:
    show("wrote", ", ".join(str(path) for path in paths if path))


def share(count: int, total: int) -> str:
    return f"{count / total:.1%} ({count:,} of {total:,})"
