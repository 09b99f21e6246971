"""The lines that a command prints."""

import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from uamp.certificates.certificate import Certificate, share_beyond
from uamp.graphs.dataset import Dataset
from uamp.graphs.graph import Graph
from uamp.reporting.flips import AT_RISK, CONFIDENCE, is_undecided
from uamp.reporting.node_tables import norm_name

SHOWN_ROWS = 5
REQUIREMENT_MISSED = 3  # Bad input exits with 1, and bad flags with 2.

Radii = Float[np.ndarray, " nodes"]


def show(topic: str, text: str) -> None:
    printable = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    print(f"{topic + ':':13}{printable}".replace("\n", "\n" + " " * 13))


def show_data(graph: Graph, labels: Int[np.ndarray, " nodes"], inputs: Mapping[str, Dataset]) -> None:
    labelled = np.sum(labels >= 0)
    parts = [
        f"{graph.num_nodes:,} {'' if graph.names is None else 'named '}nodes",
        f"{len(graph.edges):,} {'' if (graph.weights == 1).all() else 'weighted '}directed edges",
        *[
            f"{each.features.shape[1]:,} features" + f" in {name}" * (len(inputs) > 1)
            for name, each in inputs.items()
        ],
        *[f"{labelled:,} labels"] * bool(labelled),
    ]
    show("data", ", ".join(parts))


def show_risks(table: pd.DataFrame) -> None:
    risk = table["flip_probability"]
    columns = table.columns.intersection(
        [
            *table.columns[:1],
            "source",
            "target",
            "output",
            "label",
            "radius",
            "runner_up",
            "margin",
            "margin_std",
        ]
    )
    worst = table.loc[
        risk.nlargest(SHOWN_ROWS).index, [*columns, "flip_probability", "flip_low", "flip_high"]
    ]
    what = "output" if "output" in table else table.columns[0]
    unsure = is_undecided(table["flip_low"], table["flip_high"], AT_RISK).sum()
    doubt = f" ({unsure:,} too close to it to be sure)" * bool(unsure)
    show(
        "flips",
        f"noise changes the label of {(risk > AT_RISK).sum():,} of {len(table):,} {what}s "
        f"with a probability above {AT_RISK:g}{doubt}. The likeliest, with {CONFIDENCE:.0%} intervals:\n"
        + first_rows(worst),
    )


def first_rows(table: pd.DataFrame, digits: int = 3) -> str:
    return table[:SHOWN_ROWS].to_string(index=False, float_format=f"{{:.{digits}g}}".format, max_colwidth=24)


def show_left_out() -> None:
    show("left out", "the model's own error, which uamp calibrate takes in")


def show_accuracy(table: pd.DataFrame, how: str = "without noise") -> pd.Series:
    """Returns whether the label is right, for the rows that have a true one."""
    right = (table["label"] == table["true_label"])[table["true_label"] != ""]
    show("accuracy", f"{share(right.sum(), len(right))} {how}")
    return right


def show_written(*paths: Path | None) -> None:
    show("wrote", ", ".join(str(path) for path in paths if path))


def share(count: int, total: int) -> str:
    return f"{count / total:.1%} ({count:,} of {total:,})"


def show_certificate(
    table: pd.DataFrame,
    certificate: Certificate,
    noise_in_words: str,
    options: Namespace,
    *,
    by_vote: bool = False,
) -> None:
    norm = norm_name(certificate.norm)
    claim = f"{certificate.method} ({certificate.guarantee}), delta {certificate.delta:g}, {norm} norm"
    show(
        "certificate", claim + f", at a confidence of {certificate.confidence}" * bool(certificate.confidence)
    )
    asked = [] if options.at_radius is None else [options.at_radius]
    of_labelled = _show_radii(table, asked, counted=certificate.norm == 0, by_vote=by_vote)
    if options.plot:
        from uamp.reporting.canvas import save_picture
        from uamp.reporting.node_figures import radii_figure

        title = f"Radii by {claim}\n{noise_in_words}"
        save_picture(
            radii_figure(table["radius"].to_numpy(), of_labelled, title, norm, certificate.row_kind),
            options.plot,
        )
    show_written(options.out, options.plot)
    if asked or options.require is not None:
        _check_required(table["radius"].to_numpy(), certificate, options.at_radius or 0, options.require)


def _check_required(radii: Radii, certificate: Certificate, size: float, required: float | None) -> None:
    """It comes last, so that a pipeline that stops here still has the table to look at."""
    reached = float(share_beyond(radii, size, counted=certificate.norm == 0))
    found = f"{share(round(reached * len(radii)), len(radii))} of the {certificate.row_kind}s reach {size:g}"
    if required is None:
        show("at radius", found)
    elif reached >= required:
        show("passed", f"{found}, and {100 * required:g}% must")
    else:
        print(f"failed: only {found}, and {100 * required:g}% must", file=sys.stderr)
        sys.exit(REQUIREMENT_MISSED)


def quartiles(radii: Radii) -> tuple[Float[np.ndarray, " quartiles"], str]:
    sizes = np.quantile(radii, [0.25, 0.5, 0.75], method="lower") if len(radii) else np.zeros(0)
    return sizes, f", with the quartiles {', '.join(f'{size:.3g}' for size in sizes)}" * bool(len(sizes))


def _show_radii(table: pd.DataFrame, asked: list[float], *, counted: bool, by_vote: bool) -> Radii:
    """Returns the radii of the nodes that have a true label, with 0 where the model is wrong."""
    radii = table["radius"].to_numpy()
    positive = radii[radii > 0]
    sizes, in_words = quartiles(positive)
    show("radii", f"positive for {share(len(positive), len(radii))}{in_words}")
    if "true_label" not in table:
        return np.zeros(0)
    right = show_accuracy(table, "by the vote" if by_vote else "without noise")
    of_labelled = np.where(right, radii[right.index], 0)
    steps = sorted({1.0 * counted, *asked, *(float(f"{size:.2g}") for size in sizes if np.isfinite(size))})
    shares = share_beyond(of_labelled, steps, counted=counted)
    certified = ", ".join(f"{each:.1%} at {size:g}" for each, size in zip(shares, steps, strict=True))
    show("certified", f"accuracy by radius: {certified}")
    return of_labelled
