# Only 500 frames are labeled. Slight crops blur their positions, and still help: they stop the network from memorizing.
verb: finetune
data: moving-mnist
target: position
tail: 100
scenes: 500
unlabeled_scenes: 10000
width: 16
head: l1
crop_area: 0.85
jitter: 0.25
flip: false
steps: 400
