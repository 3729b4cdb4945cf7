"""The papers' experiments, composed from stages."""
