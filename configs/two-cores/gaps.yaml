# Label ranges removed from training. Give it DATA.
# For two cores: one seed, a narrow encoder and a short schedule, so small differences are noise.
verb: study
name: gaps
width: 16
image_size: 32
epochs: 5
