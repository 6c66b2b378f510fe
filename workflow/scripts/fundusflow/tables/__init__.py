"""CSV files and spreadsheets, as users save them and as the workflow writes them."""
