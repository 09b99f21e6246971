"""Evaluate Theorem 1 on stored moments."""

from pathlib import Path

from _job import run, timed
from uamp.certificates.lipschitz.global_constant import lipschitz_constant
from uamp.certificates.lipschitz.theorem1 import certified_radius, margin_constant
from uamp.io.artifacts import load_record, make_record, save_arrays
from uamp.io.models.files import read_model
from uamp.io.stored_data import load_dataset
from uamp.moments.margins import MarginMoments
from uamp.moments.result import load_moments
from uamp.paper.metrics.published_radii import published_lipschitz, theorem1_errors
from uamp.specification.claim import Margins


def main(dataset: Path, model: Path, trained: Path, moments: Path, delta: float, out: Path) -> None:
    """`trained` gives the labels. It is `model` itself, or that before a change of signs."""
    data, (gcn, about), stored = load_dataset(dataset), read_model(model), load_moments(moments)
    lipschitz, seconds = timed(lipschitz_constant, gcn, data.graph)
    margins = Margins(read_model(trained)[0](data.graph, data.features))
    printed = published_lipschitz(gcn, lipschitz)
    noisy, correct = MarginMoments.of(stored, margins), margins.label == data.labels
    variants = {"published": margin_constant(printed), "corrected": margin_constant(lipschitz)}
    record = make_record(
        {"method": stored.method, "delta": delta, "seed": about["seed"]},
        model=about["model"],
        guarantee="estimate",
        lipschitz=lipschitz,
        published_lipschitz=printed,
        standard_errors={
            name: theorem1_errors(noisy, each, delta, correct) for name, each in variants.items()
        },
        seconds=seconds + load_record(moments)["seconds"],
    )
    arrays = {
        "label": margins.label,
        "model_label": gcn(data.graph, data.features).argmax(axis=1),
        "true_label": data.labels,
        "radius": certified_radius(noisy, variants["corrected"], delta),
        "published_radius": certified_radius(noisy, variants["published"], delta),
        "negative_variance": noisy.negative_variance,
    }
    save_arrays(out, record, arrays)


if __name__ == "__main__":
    run(main)
