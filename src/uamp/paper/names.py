"""How the paper spells and groups things."""

METHOD_NAMES = {
    "t1": "T1",
    "t2-tr": "T2-Tr",
    "1d-t1": "1d-T1",
    "1d-t2-tr": "1d-T2-Tr",
    "1d-t2-gc": "1d-T2-GC",
    "ptpe": "PTPE",
    "sampling": "sampling",
}
ACTIVATION_NAMES = {"relu": "ReLU", "gelu": "GELU", "tanh": "tanh", "sigmoid": "sigmoid"}

SYNTHETIC = ["inif", "indf", "dndf"]
SMALL = ["cornell", "wisconsin", "texas"]
LARGE = ["cora", "citeseer", "chameleon", "squirrel"]

# The columns of the paper's tables that hold a result, and what a reader should call them.
QUANTITIES = {
    "test_accuracy": "test accuracy",
    "train_accuracy": "training accuracy",
    "mean_l2": "L2 error of the mean",
    "cov_frobenius": "Frobenius error of the covariance",
    "w2": "W2 error",
    "seconds": "seconds",
    "certified_thm1": "share certified, Theorem 1",
    "certified_cohen": "share certified, smoothing",
    "radius_thm1": "mean radius, Theorem 1",
    "radius_cohen": "mean radius, smoothing",
    "seconds_thm1": "seconds, Theorem 1",
    "seconds_cohen": "seconds, smoothing",
    "lipschitz": "Lipschitz constant",
    "lhs": "left side",
    "rhs": "right side",
    "C": "constant C",
    "M": "diameter M",
    "spearman": "Spearman correlation",
    "pearson": "Pearson correlation",
    "K": "cells K",
    "chi": "colours χ",
}


def dataset_name(dataset: str) -> str:
    return dataset.capitalize() if dataset in SMALL + LARGE else dataset
