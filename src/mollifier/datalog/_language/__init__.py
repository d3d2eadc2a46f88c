"""Datalog as data: tokens, the parser, terms and rules, and proof trees."""
