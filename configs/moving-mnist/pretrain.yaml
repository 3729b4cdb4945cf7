# Crops would teach the encoder to ignore position, so both views show the whole frame.
verb: pretrain
data: moving-mnist
target: position
tail: 100
width: 16
epochs: 10
crop_area: 1
