"""From candidates' out-of-fold predictions to one calibrated ensemble, and to honest figures for it."""
