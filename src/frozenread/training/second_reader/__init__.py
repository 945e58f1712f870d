"""The bundled model's recipe: one small U-Net++ that the three views share."""
