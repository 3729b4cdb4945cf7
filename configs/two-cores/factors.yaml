# Colorful Moving-MNIST: which factors are learned, with clips of only 3 frames.
# For two cores: one seed, a narrow encoder and a short schedule, so small differences are noise.
verb: study
name: factors
width: 16
frames: 3
batch_size: 64
steps: 700
scenes: 5000
