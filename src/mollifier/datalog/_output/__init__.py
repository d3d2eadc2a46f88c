"""Results as files: tables of predictions, and the report."""
