"""Dialog base classes, forms and file dialogs that several panels share."""
