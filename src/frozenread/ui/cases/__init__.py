"""Case widgets: tabs, forms, history, search and unassigned images."""
