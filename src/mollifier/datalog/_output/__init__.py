"""Results as files: tables to review, statements for graph databases, and the report."""
