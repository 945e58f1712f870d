"""Thin commands; each imports its work only when it runs."""
