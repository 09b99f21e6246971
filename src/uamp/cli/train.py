"""`uamp train`."""

from argparse import Namespace
from dataclasses import fields, replace

import numpy as np
import pandas as pd

from uamp._util.seeds import derive_seed
from uamp.cli import summary
from uamp.cli.inputs import read_given_data, read_given_noise
from uamp.cli.outputs import TABLES, check_outputs
from uamp.cli.parser import NOISE_FLAGS, given
from uamp.datasets.splits import sample_nodes
from uamp.errors import UampError
from uamp.io.artifacts import make_record
from uamp.io.models.files import write_model
from uamp.models.training.regularisation import Regularisation
from uamp.models.training.train import train
from uamp.reporting.node_tables import write_node_table


def run(options: Namespace) -> None:
    check_outputs(options, out=[".safetensors"], test_nodes=TABLES)
    if not 0 <= options.test_share < 1:
        raise UampError(f"`test_share=` must be at least 0 and below 1, not {options.test_share:g}")
    if options.noise_kind and not (options.noise_std or options.noise_relative):
        raise UampError("`noise_kind=` needs `noise_std=` or `noise_relative=`")
    read = read_given_data(options)
    data = replace(read.inputs["x"], labels=read.labels)
    labelled = data.labels >= 0
    count = int(options.test_share * labelled.sum())
    test = sample_nodes(labelled, count, seed=derive_seed(options.seed, "split"))
    training = np.setdiff1d(np.flatnonzero(labelled), test)
    names = ["hidden", "convolutions", "activation", "epochs", "learning_rate", "seed"]
    settings = {name: train.__kwdefaults__[name] for name in names}  # type: ignore[index]
    settings |= given(options, [*names, *(field.name for field in fields(Regularisation))])
    recorded = settings | {"test_share": options.test_share}
    if any(given(options, NOISE_FLAGS).values()):
        settings["noise"], recorded["noise"] = read_given_noise(options, read)
    model = train(data.graph, data.features, data.labels, nodes=training, **settings)
    model = replace(model, feature_names=data.feature_names, class_names=data.class_names)

    write_model(model, options.out, make_record(recorded))
    if options.test_nodes:
        write_node_table(pd.DataFrame({"node": data.graph.names_of(test)}), options.test_nodes)
    summary.show("model", model.describe())
    right = model(data.graph, data.features).argmax(axis=1) == data.labels
    parts = {"the training nodes": training, "the held-out nodes": test}
    shares = [
        f"{summary.share(right[nodes].sum(), len(nodes))} on {name}"
        for name, nodes in parts.items()
        if len(nodes)
    ]
    summary.show("accuracy", ", ".join(shares))
    summary.show_written(options.out, options.test_nodes)
