"""The patch classifier of Salvi et al. 2021, trained from frame labels alone."""
