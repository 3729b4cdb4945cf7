# The whole chain on Colorful Moving-MNIST: run.sh runs these four in order.
# The target is the digit's horizontal position, 100 times rarer at the right than at the left.
verb: views
data: moving-mnist
target: position
tail: 100
space: ydbdr
steps: 200
critic_steps: 0
