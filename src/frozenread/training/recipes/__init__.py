"""Recipes as plain data. `training.catalogue` maps each class to its trainer."""
