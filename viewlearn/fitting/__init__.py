"""`fit` and `demo`: the stages composed under a time budget."""
