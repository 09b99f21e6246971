"""The part of a model and its graph that some output nodes depend on."""
