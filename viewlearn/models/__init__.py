"""Encoders, and the model that predicts with one. Imports no Lightning."""
