# A short pretraining, for `python -m benchmarks.accuracy`. Chosen by cross-validation inside STL-10's training images.
verb: pretrain
views: ydbdr
whiten: true
flip: true
crop_area: 0.3
image_size: 32
batch_size: 128
epochs: 12
