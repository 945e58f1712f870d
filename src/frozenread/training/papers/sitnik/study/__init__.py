"""The comparison of pixel classifiers in Sitnik et al. 2021, on any data set."""
