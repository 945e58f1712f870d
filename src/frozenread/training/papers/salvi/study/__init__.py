"""The comparison of patch strategies in Salvi et al. 2021, on any data set."""
