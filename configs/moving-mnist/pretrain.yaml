# The target is the digit's horizontal position, 100 times rarer at the right than at the left.
# These views share the position and nothing else. Only a generator of scenes can make them.
verb: pretrain
data: moving-mnist
target: position
tail: 100
scenes: 500
views: clips
shared: position
frames: 2
width: 16
batch_size: 64
steps: 400
