"""Columns that must not get into a model or a report, unless the user asks for them."""

import re

import polars as pl

from mollifier.datalog._reading.cells import spread
from mollifier.datalog._reading.columns import words_in

# What each kind of column is called, as the last words of its name.
_NAMES = {
    "passwords": r"\w*(?:password|passwd|passphrase|passcode|passwort|kennwort).*|pwd|pw|pass"
    r"|pass word|mot de passe|contraseña|senha|pin(?: ?code)?|otp|credentials?"
    r"|(?:security|secret) (?:answer|stamp)",
    "hashes": r"hash|hashed|digest|salt|md5|sha\d+",
    "tokens or keys": r"\w*token|\w*secret|jwt|bearer|cookie|(?:recovery|backup|reset) codes?"
    r"|(?:api|access|secret|private|signing|encryption|auth|session|licen[cs]e|ssh) ?key",
    "card or account numbers": r"(?:credit|debit) ?card|(?:card|cc) ?(?:number|num|no)|ccn|cvv2?"
    r"|cvc|iban|bank account",
    "national numbers": r"\w?ssn|nino|social security|national (?:id|insurance|identity)"
    r"|national ?id\w*|(?:nhs|ni|tax) (?:number|no)|passport|tax ?(?:id|payer id)|aadhaa?r|cpf"
    r"|bsn|drivers? licen[cs]e",
}
_ENDINGS = r"(?: (?:number|num|no|nr|value|plain|text|clear|enc|encrypted|hashed|hex|old|\d+))*\d*$"
_NAMED = {kind: re.compile(rf"(?:^| )(?:{names}){_ENDINGS}") for kind, names in _NAMES.items()}
# How each kind of cell is written, whatever its column is called.
_CELLS = {
    "hashes": r"^(?:\$(?:2[abxy]?|argon2\w*|[156y]|scrypt|pbkdf2[\w-]*)\$|pbkdf2[_:]|scrypt:)"
    r"\S{16}",
    "tokens or keys": r"^(?:eyJ[\w-]{8,}\.[\w-]+\.|-----BEGIN [A-Z ]*PRIVATE KEY|AKIA[A-Z0-9]{16}$"
    r"|[sr]k_(?:live|test)_\w{8}|gh[pousr]_\w{20})",
    "national numbers": r"^\d{3}-\d{2}-\d{4}$",
}
_CARD = r"^[2-6](?:[ -]?\d){14,15}$"
_RANDOM = r"^[\w+/=-]{24,}$"
_YES_OR_NO = r"(?i)^(?:[01](?:\.0)?|true|false|yes|no|[tfyn]|pass|fail)$"


def secret_kind(name: str, cells: pl.Series) -> str | None:
    """What a column holds, if that is secret."""
    some, words = spread(cells), " ".join(words_in(name))
    for kind, pattern in _NAMED.items():
        if pattern.search(words) and not _is_harmless(words, some, kind):
            return kind
    if some.is_empty() or some.str.len_bytes().median() < len("123-45-6789"):  # type: ignore[operator]
        return None
    for kind, written in _CELLS.items():
        if 2 * some.str.contains(written).sum() > len(some):
            return kind
    if words.endswith(" key") and some.str.contains(_RANDOM).all():
        return "tokens or keys"
    cards = some.filter(some.str.contains(_CARD))
    if 2 * len(cards) > len(some) and 2 * sum(map(_passes_luhn, cards)) > len(cards) > 1:
        return "card or account numbers"
    return None


def _is_harmless(words: str, cells: pl.Series, kind: str) -> bool:
    """Such as `has_password`, `password_changed`, grams of `salt`, or a `credit_card`'s brand."""
    if cells.str.contains(_YES_OR_NO).all() or cells.str.contains(r"^\d{4}-\d\d-\d\d").all():
        return True
    if kind == "passwords" or words.endswith("salt"):
        is_amount = cells.str.contains(r"^\d{0,3}(?:[.,]\d+)?$").all()
        if is_amount or (kind == "passwords" and not words.endswith("pass")):
            return is_amount
    are_words = cells.str.contains(r"^\D{1,16}$").all()
    return are_words and (words == "token" or 2 * cells.n_unique() <= len(cells))


def _passes_luhn(number: str) -> bool:
    """Whether the last digit is the check digit that every payment card has."""
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
