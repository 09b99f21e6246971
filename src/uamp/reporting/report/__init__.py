"""`uamp.report`: run the analyses that fit a model, and write what they find as one page."""
