"""Reproductions of published methods, each with its recipes, its trainers and its comparison study."""
