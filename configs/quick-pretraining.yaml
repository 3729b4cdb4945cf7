# A short pretraining, for `python -m benchmarks.accuracy`.
verb: pretrain
views: ydbdr
width: 16
image_size: 40
epochs: 18
