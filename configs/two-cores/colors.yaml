# Accuracy against I_NCE for six color spaces.
# For two cores: one seed, a narrow encoder and a short schedule, so small differences are noise.
verb: study
name: colors
width: 16
image_size: 32
epochs: 12
