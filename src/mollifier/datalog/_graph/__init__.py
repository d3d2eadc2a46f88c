"""Facts as numbers: the table, its index, and the names that users type."""
