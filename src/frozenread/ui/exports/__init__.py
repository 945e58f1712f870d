"""Widgets for reports, exports, label import, the quality review and multi-reader studies."""
