"""The ways in which `fit` learns. Each takes the data and some time, and offers candidates to the ensemble."""
