"""Functions on H&E arrays: the lamp, stains and the quality gate."""
