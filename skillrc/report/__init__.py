"""Effects from outcomes, as tables, figures, files and W&B runs."""
