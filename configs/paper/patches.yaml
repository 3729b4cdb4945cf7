# Accuracy against I_NCE as two patches move apart.
# At about the scale of the paper, for a GPU. It has not been run.
verb: study
name: patches
seeds: 3
encoder: resnet50
image_size: 96
epochs: 200
