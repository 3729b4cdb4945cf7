# Accuracy against I_NCE as crops shrink and jitter grows.
# At about the scale of the paper, for a GPU. It has not been run.
verb: study
name: augment
seeds: 3
encoder: resnet50
image_size: 96
epochs: 200
