"""Labelled data sets: loading, splitting by patient, metrics and model evaluation."""
