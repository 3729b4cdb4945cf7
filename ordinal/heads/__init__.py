"""Heads: each owns its layers, its loss and its decoding, because the three must agree."""
