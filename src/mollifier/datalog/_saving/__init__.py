"""Model files, and the migration of those that earlier releases wrote."""
