"""One file per verb, and what several verbs share: `inputs`, `start` and `assessment`."""
