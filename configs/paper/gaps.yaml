# Label ranges removed from training. Give it DATA.
# At about the scale of the paper, for a GPU. It has not been run.
verb: study
name: gaps
seeds: 3
encoder: resnet50
image_size: 224
epochs: 90
batch_size: 256
