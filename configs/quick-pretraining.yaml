# The quickest way that we found to 56 % linear accuracy on STL-10's labeled images.
verb: pretrain
views: ydbdr
width: 16
image_size: 40
epochs: 18
