"""The stored form of each record, with explicit keys that do not depend on dataclass field names."""
