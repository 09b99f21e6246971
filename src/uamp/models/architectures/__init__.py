"""Node classifiers, each of which builds its form."""
