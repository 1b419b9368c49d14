"""Tuning the learned method on one camera's pairs, with no truth. Start at `adapting.py`."""

DEFAULT_STEPS = 600
