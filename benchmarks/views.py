"""What a flow costs, while it learns and once it is frozen, beside a fixed color space."""

import viewlearn
from benchmarks.harness import WARM_UP_STEPS, photos, run_verb, show, time_training


def main() -> None:
    with photos(10_000, (96, 96)) as table:
        flow = viewlearn.learn_views(table, steps=2, critic_steps=0, out=table.parent / "flow").path
        learning = {"width": 16, "image_size": 32, "batch_size": 128, "steps": WARM_UP_STEPS + 47}
        pretraining = {"image_size": 48, "steps": WARM_UP_STEPS + 25}
        pairs = {
            "`views`, unsupervised": (
                time_training(run_verb, "learn_views", table, objective="unsupervised", critic_steps=0, **learning),
                time_training(run_verb, "pretrain", table, views="ydbdr", **learning),
            ),
            "`pretrain`, frozen flow": (
                time_training(run_verb, "pretrain", table, views=flow, **pretraining),
                time_training(run_verb, "pretrain", table, views="ydbdr", **pretraining),
            ),
        }
    rows = {
        name: {"ms": 1000 * ours.step, "ms, fixed space": 1000 * fixed.step, "ratio": ours.step / fixed.step}
        for name, (ours, fixed) in pairs.items()
    }
    show("A step, at each verb's default width and batch", rows)


if __name__ == "__main__":
    main()
