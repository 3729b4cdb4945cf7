"""Three plain sentences: how good a model is against a constant, where it is weak, and what to do next."""

from typing import Any

from viewlearn.models.output import Output
from viewlearn.report.by_label import FEWEST_IN_A_RANGE
from viewlearn.report.learning_curve import last_step
from viewlearn.report.page import number
from viewlearn.report.tables import METRICS, SPLITS, formatted, main_metric


def verdict(output: Output, split: str, metrics: dict[str, Any]) -> list[str]:
    """`metrics` are one target's, as in metrics.json."""
    name = main_metric(metrics[split]["all"], output.metric)
    if not output.learned:
        return [
            f"Nothing was learned beyond chance: {_figures(name, split, metrics, 'and a constant has')}",
            "It is weak everywhere, so do not use its predictions.",
            "Check that each label belongs to its image (`viewlearn check --preview`), then try more labels, more "
            "--minutes or a larger --image-size.",
        ]
    return [
        f"{_judgment(metrics['constant'])}: {_figures(name, split, metrics, 'against')}",
        _weakness(output, metrics["by_label"]),
        _next_step(name, metrics),
    ]


def _judgment(gain: dict[str, Any]) -> str:
    if not gain["difference_interval"]:
        return "There are too few groups or labels to tell whether the model beats a constant guess"
    judged = "beats" if gain["better"] else "is worse than" if gain["worse"] else "is not clearly better than"
    return f"The model {judged} a constant guess"


def _figures(name: str, split: str, metrics: dict[str, Any], link: str) -> str:
    row, leaked = metrics[split]["all"], metrics[split].get("leaked")
    caveat = f", but it was trained on {leaked:,} of them" if leaked else ""
    return (
        f"on {row['count']:,} {SPLITS[split]} its {METRICS[name]} is {formatted(row, name, with_interval=True)}, "
        f"{link} {formatted(metrics['constant'], name)}{caveat}."
    )


def _weakness(output: Output, by_label: list[dict[str, Any]]) -> str:
    rows = [row for row in by_label if row["count"] >= FEWEST_IN_A_RANGE]
    if len(rows) < 2:
        return "There are too few labels, or too few different ones, to say where it is weak."
    graded = "accuracy" in rows[0]
    worst = max(rows, key=lambda row: -row["accuracy"] if graded else row["mae"])
    if graded and "taken_for" not in worst:
        return f"It made no mistake on any label with {FEWEST_IN_A_RANGE} or more images."
    where = f"It is weakest where {output.target.name} is {worst['label']} ({worst['count']:,} images)"
    if graded:
        return f"{where}: it gets {100 * worst['accuracy']:.0f} % right, and its usual mistake is {worst['taken_for']}."
    low, high = worst["bias_interval"] or (0, 0)
    lean = f", and it predicts {number(abs(worst['bias']))} too {'high' if low > 0 else 'low'} on average"
    return f"{where}: its MAE there is {number(worst['mae'])}{lean if low * high > 0 else ''}."


def _next_step(name: str, metrics: dict[str, Any]) -> str:
    if not metrics["constant"]["difference_interval"]:
        return "Next, label more images, from five or more groups and with different labels."
    if not metrics["constant"]["better"]:
        return (
            "Before you rely on it, check that these images and labels are like those it learned from, or add labels."
        )
    if "comparison" not in metrics:
        return "Next, look for a pattern or for wrong labels among the worst mistakes in the report."
    if not (curve := metrics.get("learning_curve")):
        return "Next, label more images: `viewlearn suggest` picks them."
    step = last_step(curve, name).replace("Going", "going").replace("its", "a quick model's", 1)
    if curve["improving"]:
        return f"Next, label more images (`viewlearn suggest`): {step}."
    return (
        f"Next, check the doubtful labels (`viewlearn audit`) or give more --minutes: {step}, which is no clear gain."
    )
