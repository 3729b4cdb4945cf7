# Only 500 frames are labeled.
verb: probe
data: moving-mnist
target: position
tail: 100
scenes: 500
