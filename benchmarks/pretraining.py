"""SimCLR, ResNet-18, 96 px: viewlearn through its Lightning path, beside lightly's recipe and kornia's."""

import numpy as np

from benchmarks.harness import GPU, isolated, matrix_gigaflops, photos, run_verb, show, time_training
from benchmarks.rivals import SIZE, gigaflop_per_image, with_kornia, with_lightly
from viewlearn.data import load_dataset

BATCH_SIZE, STEPS, IMAGES = (512, 112, 20_000) if GPU else (128, 13, 2_500)
LIGHTLYS_AUGMENTATION = {"views": "simclr", "crop_area": 0.08, "jitter": 1.0, "blur": 0.5}


def main() -> None:
    with photos(IMAGES, (SIZE, SIZE)) as table:
        pixels = np.array(load_dataset(table, size=(SIZE, SIZE)).pixels)
        # On a GPU a real run is long enough to be compiled by default, and this one is not.
        ours = {"encoder": "resnet18", "batch_size": BATCH_SIZE, "steps": STEPS, "compile": GPU}
        timings = {
            "lightly's tutorial": time_training(with_lightly, pixels, BATCH_SIZE, STEPS),
            "lightly, tuned": time_training(with_lightly, pixels, BATCH_SIZE, STEPS, tuned=True),
            "kornia, tuned": time_training(with_kornia, pixels, BATCH_SIZE, STEPS),
            "viewlearn": time_training(run_verb, "pretrain", table, **ours, **LIGHTLYS_AUGMENTATION),
        }
    peak, gigaflop = isolated(matrix_gigaflops), gigaflop_per_image()
    rows = {
        name: {
            "images/s": BATCH_SIZE / timing.step,
            "viewlearn's lead": timing.step / timings["viewlearn"].step,
            "% of peak": 100 * BATCH_SIZE / timing.step * gigaflop / peak,
            "GB": timing.gigabytes,
            "warm-up s": timing.warm_up,
        }
        for name, timing in timings.items()
    }
    show(f"Pretraining at batch {BATCH_SIZE}. The peak is {peak:,.0f} GFLOP/s", rows)


if __name__ == "__main__":
    main()
