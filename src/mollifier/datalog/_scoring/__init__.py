"""From evidence to the score by which a query's candidates are ranked."""
