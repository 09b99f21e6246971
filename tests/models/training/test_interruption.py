"""Training in a process that is interrupted or forked."""

import subprocess
import sys

import numpy as np

from oracle import random_case
from uamp.models.training import loop
from uamp.models.training.node_classifier import train

# Each endless training follows a short one, so that the signal meets the epochs and not the compiler.
INTERRUPTED = """
import os, signal, threading
import numpy as np, uamp
from uamp.cli.main import main
from uamp.models.architectures.gcn import initial_sgc
from uamp.models.training import node_classifier as training

signal.signal(signal.SIGINT, signal.default_int_handler)
problem = graph, _, labels = uamp.Graph.from_edges([], 4), np.eye(4), np.arange(4) % 2
sgc = initial_sgc(4, 2, hops=2, activation=None, seed=0)
graphs = uamp.GraphDataset.from_graphs([graph] * 4, labels=labels)
gin = uamp.GIN.initial(graphs.width, 2, hidden=2, layers=1)
for fit in (
    lambda epochs: uamp.train(*problem, epochs=epochs),
    lambda epochs: training.train(sgc, *problem, labels >= 0, epochs=epochs, learning_rate=0.01),
    lambda epochs: uamp.train_classifier(gin, graphs, epochs=epochs),
):
    fit(2)
    try:
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        fit(2**31 - 1)
    except KeyboardInterrupt:
        print("stopped")

for name, array in zip("efl", ([[0, 1], [1, 0], [3, 3]], *problem[1:])):
    np.save(name, array)
command = "train --edges e.npy --features f.npy --labels l.npy --epochs".split()
main([*command, "2", "--out", "short.safetensors"])
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
main([*command, str(2**31 - 1), "--out", "endless.safetensors"])
"""

FORKED = """
import multiprocessing
import numpy as np, uamp

def fit():
    return uamp.train(uamp.Graph.from_edges([], 2), np.eye(2), [0, 1], epochs=1).describe()

with multiprocessing.get_context("fork").Pool(1) as early:
    fit()
    with multiprocessing.get_context("fork").Pool(1) as late:
        try:
            late.apply_async(fit).get(60)
        except ValueError as error:
            print(error)
    assert early.apply_async(fit).get(60) == fit()
"""


def run(program, folder=None):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=240)


def test_ctrl_c_stops_the_training_of_every_kind_of_model_and_leaves_no_file(tmp_path):
    result = run(INTERRUPTED, tmp_path)
    assert (result.returncode, result.stdout.count("stopped")) == (130, 3), result.stderr
    assert "Traceback" not in result.stderr
    assert [path.name for path in tmp_path.iterdir() if path.suffix != ".npy"] == ["short.safetensors"]


def test_a_pool_forked_after_training_is_refused_and_one_forked_before_works():
    result = run(FORKED)
    assert result.returncode == 0, result.stderr
    assert 'get_context("spawn")' in result.stdout


def test_the_weights_do_not_depend_on_how_the_epochs_are_chunked(monkeypatch):
    problem = *random_case(0).arguments[:3], np.arange(14) % 2, np.arange(14) < 9
    doubling = train(*problem, epochs=21, learning_rate=0.01)
    monkeypatch.setattr(loop, "CHUNK_SECONDS", 0)
    one_by_one = train(*problem, epochs=21, learning_rate=0.01)
    for ours, expected in zip(one_by_one.layers, doubling.layers, strict=True):
        np.testing.assert_allclose(ours.weight, expected.weight, rtol=1e-6)
