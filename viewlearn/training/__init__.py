"""The trainer, and the three loops that it runs: adversarial, contrastive and supervised."""
