"""Who will deal with whom: links forecast by rules whose premises fade with age.

`walks` finds a query's candidates, `evidence` measures what speaks for each, and `scoring` adds
that up. `learning` fits the weights, `probability` calibrates them, and `explaining` takes a score
apart again into the dated facts behind it.
"""
