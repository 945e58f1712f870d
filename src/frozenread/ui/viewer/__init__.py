"""The two image panes and what is drawn over them."""
