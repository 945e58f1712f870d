"""The case store: one SQLite file with checksums, migrations and a background writer."""

from frozenread.cases.store.queries import Store

__all__ = ["Store"]
