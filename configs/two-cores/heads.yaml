# Every head, with and without weights and RankSim. Give it DATA.
# For two cores: one seed, small images and a short schedule, so small differences are noise.
verb: study
name: heads
image_size: 32
epochs: 5
