"""The application: its start-up, and the window that assembles the panels."""
