"""Python's built-in functions and list methods, written in the subset itself.

They are compiled afresh at each use, so they serve any type, and an error underlines the caller.
"""

import ast

# A list is three cells (its length, the address of its items and their room) and then the items.
# Heap cell 0 holds the first free address. Memory is never reclaimed within a run.
NEW = "PIN 0 @ PIN >R DUP R@ + 3 + DUP RESERVE 0 ! DUP R@ ! R@ 2 + ! R@ 3 + PIN R@ 1+ ! R>"
ITEM_ADDRESS = "OVER @ INDEX SWAP 1+ @ +"  # ( list index -- address )

# The Forth behind the names that only this library can use.
PRIMITIVES = {
    "_new": NEW,
    "_room": "2 + @",
    "_resize": "PIN SWAP ! 0",
    "_adopt": "2DUP 1+ @ SWAP 1+ ! 2 + @ SWAP 2 + ! 0",  # The first list takes the second's memory.
}

_SOURCE = """
def method_append(xs, x):
    n = len(xs)
    if n == _room(xs):
        larger = _new(2 * n + 4)
        for i in range(n):
            larger[i] = xs[i]
        _adopt(xs, larger)
    _resize(xs, n + 1)
    xs[n] = x

def method_pop(xs, at=-1):
    x, n = xs[at], len(xs)
    for i in range(at % n, n - 1):
        xs[i] = xs[i + 1]
    _resize(xs, n - 1)
    return x

def method_insert(xs, at, x):
    at = _clamp(at, len(xs), 0)
    xs.append(x)
    for i in range(len(xs) - 1, at, -1):
        xs[i] = xs[i - 1]
    xs[at] = x

def method_extend(xs, ys):
    for i in range(len(ys)):
        xs.append(ys[i])

def method_remove(xs, x):
    xs.pop(xs.index(x))

def method_clear(xs):
    _resize(xs, 0)

def method_copy(xs):
    return list(xs)

def method_reverse(xs):
    for i in range(len(xs) // 2):
        xs[i], xs[~i] = xs[~i], xs[i]

def method_sort(xs, reverse=False):
    for i in range(1, len(xs)):
        while i and (xs[i - 1] < xs[i] if reverse else xs[i] < xs[i - 1]):
            xs[i - 1], xs[i] = xs[i], xs[i - 1]
            i -= 1

def method_index(xs, x):
    for i in range(len(xs)):
        if xs[i] == x:
            return i
    raise ValueError("the item is not in the list")

def method_count(xs, x):
    return sum(y == x for y in xs)

def list(xs):
    ys = _new(len(xs))
    for i in range(len(xs)):
        ys[i] = xs[i]
    return ys

def sorted(xs, reverse=False):
    ys = list(xs)
    ys.sort(reverse)
    return ys

def sum(xs, start=0):
    for i in range(len(xs)):
        start += xs[i]
    return start

def any(xs):
    return any(x for x in xs)

def all(xs):
    return all(x for x in xs)

def min(xs):
    best = xs[0]
    for x in xs:
        if x < best:
            best = x
    return best

def max(xs):
    best = xs[0]
    for x in xs:
        if best < x:
            best = x
    return best

def divmod(a, b):
    return a // b, a % b

def pow(base, exponent):
    assert exponent >= 0, "a negative power is not a whole number"
    result = 1
    while exponent:
        if exponent % 2:
            result *= base
        exponent //= 2
        if exponent:
            base *= base
    return result

def _contains(x, xs):
    return any(y == x for y in xs)

def _concatenate(xs, ys):
    zs = _new(len(xs) + len(ys))
    for i in range(len(xs)):
        zs[i] = xs[i]
    for i in range(len(ys)):
        zs[len(xs) + i] = ys[i]
    return zs

def _repeat(xs, times):
    ys = _new(len(xs) * max(times, 0))
    for i in range(len(ys)):
        ys[i] = xs[i % len(xs)]
    return ys

def _order(xs, ys):
    for x, y in zip(xs, ys):
        if x != y:
            return (y < x) - (x < y)
    return len(xs) - len(ys)

def _clamp(index, length, least):
    return min(max(index + length * (index < 0), least), length + least)

def _count(start, stop, step):
    return max(0, -((start - stop) // step))

def _slice(xs, start, has_start, stop, has_stop, step):
    n, least = len(xs), -(step < 0)
    start = _clamp(start, n, least) if has_start else (n - 1) * (step < 0)
    stop = _clamp(stop, n, least) if has_stop else n - (n + 1) * (step < 0)
    ys = _new(_count(start, stop, step))
    for i in range(len(ys)):
        ys[i] = xs[start + i * step]
    return ys
"""

FUNCTIONS = {
    each.name: each for each in ast.parse(_SOURCE).body if isinstance(each, ast.FunctionDef)
}
