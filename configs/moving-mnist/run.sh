#!/usr/bin/env bash
# Position from 500 labels, three ways that take about the same time, into runs/moving-mnist.
# Options go to every stage: run.sh --digits DIR --backgrounds DIR --seed 1 --split-seed 1
set -euo pipefail
recipes=$(dirname "$0")
runs=runs/moving-mnist
options=("$@")

stage() { viewlearn "$1" --config "$recipes/$1.yaml" --out "$runs/$2" "${@:3}" ${options[@]+"${options[@]}"}; }
teach() { stage finetune "$2" --init "$runs/$1" --teachers "$runs/$1" --steps 900; }

# The chain: pretraining, fine-tuning and self-training
stage pretrain pretrain
stage probe probe $runs/pretrain
stage finetune pretrained --init $runs/pretrain
teach pretrained chain

# Self-training alone, in two rounds
stage finetune scratch --steps 600
teach scratch taught-once
teach taught-once taught-twice

# The labels alone
stage finetune scratch-long --steps 2000
