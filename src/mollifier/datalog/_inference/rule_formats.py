"""What other tools need in order to load our rules: SWI-Prolog and AnyBURL."""

import re
from collections.abc import Iterable

from mollifier.datalog._language.syntax import Atom, Rule, atoms_in, quoted
from mollifier.errors import printable

# By arity: the predicates of ISO Prolog, which SWI-Prolog 9 lets no program define unannounced.
_PROTECTED = {
    1: "abolish acyclic_term asserta assertz at_end_of_stream atom atomic call callable close "
    "compound current_input current_output current_predicate float flush_output get_byte "
    "get_char get_code ground halt integer message_queue_destroy mutex_destroy mutex_lock "
    "mutex_trylock mutex_unlock nl nonvar number once peek_byte peek_char peek_code "
    "put_byte put_char put_code read retract retractall set_input set_output thread_detach "
    "thread_get_message thread_peek_message thread_self throw var write write_canonical "
    "writeq ",
    2: "atom_chars atom_codes atom_length call char_code char_conversion clause close "
    "copy_term current_char_conversion current_prolog_flag get_byte get_char get_code is "
    "keysort length message_queue_create message_queue_property mutex_create mutex_property "
    "number_chars number_codes peek_byte peek_char peek_code phrase predicate_property "
    "put_byte put_char put_code read read_term set_prolog_flag set_stream_position sort "
    "stream_property subsumes_term term_variables thread_get_message thread_peek_message "
    "thread_property thread_send_message thread_signal unify_with_occurs_check with_mutex "
    "write write_canonical write_term writeq ",
}


def prolog_directives(rules: list[Rule]) -> list[str]:
    """What SWI-Prolog must read first.

    Tabling stops recursive rules from looping. The other declarations let a relation have the name
    of a built-in, and have facts in another file, in any order, or none at all.
    """
    used, heads = _predicates(atoms_in(rules)), _predicates(rule.head for rule in rules)
    lines = [
        f":- redefine_system_predicate({name}({', '.join('_' * arity)}))."
        for name, arity in used
        if name in _PROTECTED.get(arity, "").split()
    ]
    for word, predicates in {"multifile": used, "discontiguous": used, "table": heads}.items():
        # The brackets allow the name of an operator, such as `table`.
        names = sorted(f"({quoted(name)})/{arity}" for name, arity in predicates)
        lines += [f":- {word} {', '.join(names)}."] * bool(names)
    return lines


def _predicates(atoms: Iterable[Atom]) -> list[tuple[str, int]]:
    return sorted({(atom.predicate, len(atom.arguments)) for atom in atoms})


def fits_anyburl(rule: Rule) -> bool:
    """AnyBURL's atoms have two arguments, of which one or both are variables."""
    return all(len(atom.arguments) == 2 and any(atom.variables()) for atom in atoms_in([rule]))


def anyburl_name(name: str, is_relation: bool) -> str:
    """A name in which whatever AnyBURL would misread is percent-encoded.

    It divides a rule at spaces and an atom at its first bracket. It takes any constant of one
    character for a variable, and so too a capital before a comma.
    """
    misread = r"[(]" if is_relation else r"^.\Z|(?<=^[A-Z]),"

    def encoded(found: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="replace"))

    return printable(re.sub(rf"\s|{misread}", encoded, name))
