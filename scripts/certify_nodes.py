"""Certify some nodes of a model by `linear` and by the two estimates."""

from pathlib import Path

from _job import run, timed_warm
from uamp.certificates.certification import certify
from uamp.certificates.linear.method import Linear
from uamp.certificates.lipschitz.methods import NodeLipschitz, Theorem1
from uamp.io.artifacts import load_arrays, make_record, save_arrays
from uamp.io.models.files import read_model
from uamp.io.shards import in_shard
from uamp.io.stored_data import load_dataset, load_noise


def main(
    dataset: Path, noise: Path, model: Path, nodes: Path, delta: float, out: Path, shard: str | None = None
) -> None:
    data, (gcn, about), chosen = (
        load_dataset(dataset),
        read_model(model),
        in_shard(load_arrays(nodes)["nodes"], shard),
    )
    arrays, seconds = {"nodes": chosen, "true_label": data.labels[chosen]}, {}
    arguments = gcn, data.graph, data.features, load_noise(noise)
    for method in (Linear(), NodeLipschitz(moments="ptpe"), Theorem1(moments="ptpe")):
        certificate, seconds[method.name] = timed_warm(
            certify, *arguments, method=method, delta=delta, nodes=chosen
        )
        arrays |= {"label": certificate.label, method.name: certificate.radius}
    record = make_record({"delta": delta, "seed": about["seed"]}, model=about["model"], seconds=seconds)
    save_arrays(out, record, arrays)


if __name__ == "__main__":
    run(main)
