"""Rules whose bodies are paths: finding them, following them and weighing them.

An *arrival* is one rule's reaching one candidate from a query's source. Work is counted in those.
"""
