"""The thesis's dense machine, which the fast engine is tested against."""
