"""Controls, dialogs and the theme that all panels share."""
