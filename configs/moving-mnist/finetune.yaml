# Only 500 frames are labeled.
verb: finetune
data: moving-mnist
target: position
tail: 100
scenes: 500
steps: 300
