"""Losses on the features alone, which ask that they line up in the order of their targets."""
