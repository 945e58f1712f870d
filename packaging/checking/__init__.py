"""The steps of packaging/check."""
