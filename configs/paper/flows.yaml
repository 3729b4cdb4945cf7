# Learned views: objective × VP or NVP × RGB or YDbDr.
# At about the scale of the paper, for a GPU. It has not been run.
verb: study
name: flows
seeds: 3
encoder: resnet50
image_size: 96
epochs: 200
flow_steps: 20000
