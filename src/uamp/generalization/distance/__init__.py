"""The feature convolution distance (FCD) between nodes."""
