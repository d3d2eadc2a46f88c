"""Similar entities as evidence: kernel ridge regression over shared neighbours."""
