"""The source whose records are posted to the run itself."""
