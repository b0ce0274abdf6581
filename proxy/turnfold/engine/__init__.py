"""Decides where a history folds and what a fold keeps. Pure: no socket, clock, file or randomness."""
