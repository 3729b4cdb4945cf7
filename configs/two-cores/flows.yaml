# Learned views: objective × VP or NVP × RGB or YDbDr.
# For two cores: one seed, a narrow encoder and a short schedule, so small differences are noise.
verb: study
name: flows
width: 16
image_size: 32
epochs: 8
flow_steps: 200
