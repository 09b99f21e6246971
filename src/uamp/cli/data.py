"""The data that the flags describe."""

from argparse import Namespace
from dataclasses import fields

from uamp.cli import summary
from uamp.cli.parser import given
from uamp.graphs.dataset import Dataset
from uamp.io.user_files.layout import Layout
from uamp.io.user_files.reading import read_data
from uamp.models.model import Model


def stated_layout(options: Namespace) -> Layout:
    return Layout(**given(options, (field.name for field in fields(Layout))))


def read_given_data(options: Namespace, model: Model | None = None) -> Dataset:
    files, layout = (options.edges, options.features, options.labels), vars(stated_layout(options))
    data = read_data(*files, undirected=options.undirected, model=model, classes=options.classes, **layout)
    summary.show_data(data)
    return data
