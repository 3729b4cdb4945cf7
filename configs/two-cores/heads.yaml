# Every head, with and without weights and RankSim. Give it DATA.
# For two cores: one seed, a narrow encoder and a short schedule, so small differences are noise.
verb: study
name: heads
image_size: 48
epochs: 5
