# Accuracy against I_NCE as crops shrink and jitter grows.
# For two cores: one seed, a narrow encoder and a short schedule, so small differences are noise.
verb: study
name: augment
width: 16
image_size: 32
epochs: 12
