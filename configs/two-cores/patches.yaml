# Accuracy against I_NCE as two patches move apart.
# For two cores: one seed, a narrow encoder and a short schedule, so small differences are noise.
verb: study
name: patches
width: 16
image_size: 32
epochs: 12
