#!/usr/bin/env bash
# Views, pretraining, a probe and fine-tuning, into runs/moving-mnist.
# Options go to every stage: run.sh --digits DIR --backgrounds DIR
set -euo pipefail
recipes=$(dirname "$0")
runs=runs/moving-mnist

viewlearn views --config "$recipes/views.yaml" --out $runs/views "$@"
viewlearn pretrain --config "$recipes/pretrain.yaml" --views $runs/views --out $runs/pretrain "$@"
viewlearn probe $runs/pretrain --config "$recipes/probe.yaml" --out $runs/probe "$@"

finetune() { viewlearn finetune --config "$recipes/finetune.yaml" "$@"; }
finetune --init $runs/pretrain --head l1 --regularizer ranksim --out $runs/ranksim "$@"
finetune --init $runs/pretrain --head hca --out $runs/hca "$@"
finetune --init $runs/pretrain --head sord --out $runs/sord "$@"
finetune --space ydbdr --width 16 --head sord --out $runs/scratch "$@"
