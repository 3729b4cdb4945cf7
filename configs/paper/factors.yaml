# Colorful Moving-MNIST: which factors are learned.
# At about the scale of the paper, for a GPU. It has not been run.
verb: study
name: factors
seeds: 3
scenes: 60000
epochs: 100
