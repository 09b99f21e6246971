"""The authors' own models: their random streams, graphs and signs."""
