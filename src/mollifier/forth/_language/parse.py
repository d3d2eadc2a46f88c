"""Words to a tree: names are resolved, control words matched and the heap laid out."""

import re

from mollifier.errors import SourceError, Span
from mollifier.forth._language import vocabulary
from mollifier.forth._language.instructions import (
    Begin,
    Call,
    Definition,
    Do,
    Fetch,
    If,
    Leave,
    Node,
    Operator,
    Push,
    Return,
    Slot,
    Store,
    Tree,
)
from mollifier.forth._language.limits import Limits, setting
from mollifier.forth._language.parse_slot import check_shared, parse_slot
from mollifier.forth._language.tokens import Token, Tokens

UNDECLARED_HEAP = 256  # Cells for a program that declares no variable and uses bare addresses.

_OPENER_OF = {
    **dict.fromkeys(["ELSE", "THEN"], "IF"),
    **dict.fromkeys(["WHILE", "UNTIL", "AGAIN"], "BEGIN"),
    "REPEAT": "BEGIN … WHILE",
    "LOOP": "DO",
    ";": ":",
    "}": "{",
}
_DECLARING = frozenset([":", "MACRO:", "VARIABLE", "CREATE", "CONSTANT", "ALLOT", ","])
_CONTROL = frozenset(["IF", "BEGIN", "DO", "?DO", "LEAVE", "EXIT", "RECURSE", "{"])
RESERVED = frozenset([*_OPENER_OF, *_DECLARING, *_CONTROL])


def parse(text: str, name: str, limits: Limits) -> Tree:
    """Parse the source `text`, which messages call `name`."""
    return _Parser(Tokens(text, name, limits), limits).program()


class _Parser:
    def __init__(self, tokens: Tokens, limits: Limits) -> None:
        self.tokens, self.limits = tokens, limits
        self.tree = Tree()
        self.dictionary: dict[str, Definition | int | list[Token]] = {}
        self.named_slots: dict[str, Slot] = {}
        self.open: list[Token] = []
        self.defining: Definition | None = None
        self.uses_heap = False

    def program(self) -> Tree:
        while token := self.next_word():
            if token.word in _DECLARING:
                self.declare(token)
            else:
                self.tree.main += self.code(token)
        if self.uses_heap and not self.tree.heap:
            self.tree.heap = [0] * UNDECLARED_HEAP
        for slot in self.tree.slots:
            self.check_heap_places(slot)
        return self.tree

    def next_word(self) -> Token | None:
        """The next word that is not a macro."""
        while token := self.tokens.next():
            meaning = self.dictionary.get(token.word)
            if not isinstance(meaning, list):
                break
            self.tokens.expand(token, meaning)
        return token

    def block(self, opener: Token, *closers: str) -> tuple[list[Node], Token]:
        """The code up to one of `closers`, and the one that ended it."""
        if len(self.open) >= self.limits.max_nesting:
            raise SourceError(
                f"control structures are nested more than {self.limits.max_nesting} deep",
                opener.span,
                f"Move some into words of their own, or raise {setting('max_nesting')}.",
            )
        self.open.append(opener)
        body: list[Node] = []
        while (token := self.next_word()) and token.word not in _OPENER_OF:
            body += self.code(token)
        self.open.pop()
        if token is None or token.word not in closers:
            met = f"the {token.text} on line {token.span.line}" if token else "the program ends"
            raise SourceError(
                f"this {opener.text} is never closed",
                opener.span,
                f"Add {closers[0]} before {met}.",
            )
        return body, token

    def code(self, token: Token) -> list[Node]:
        """The code for one word, with everything that it opens."""
        meaning = self.dictionary.get(token.word)
        if isinstance(meaning, Definition):
            return [Call(token.span, meaning)]
        if isinstance(meaning, int):
            return [Push(token.span, meaning)]
        if token.word in RESERVED:
            return [self.control(token)]
        if token.word in vocabulary.NAMES:
            code: list[Node] = [*vocabulary.built_in(token.word, token.span)]
            self.uses_heap |= any(isinstance(node, Fetch | Store) for node in code)
            return code
        if (value := token.number) is None:
            raise SourceError(f"unknown word {token.text[:60]}", token.span, self.advice(token))
        self.tree.literals.add(value)
        return [Push(token.span, value)]

    def control(self, token: Token) -> Node:
        match token.word:
            case "IF":
                then, closer = self.block(token, "THEN", "ELSE")
                otherwise = self.block(token, "THEN")[0] if closer.word == "ELSE" else []
                return If(token.span, then, otherwise)
            case "BEGIN":
                return self.begin(token)
            case "DO" | "?DO":
                body, closer = self.block(token, "LOOP")
                return Do(token.span, token.word == "?DO", body, closer.span)
            case "{":
                return self.slot(token)
            case "LEAVE" if any(opener.word in ("DO", "?DO") for opener in self.open):
                return Leave(token.span)
            case "EXIT" if self.defining:
                return Return(token.span)
            case "RECURSE" if self.defining:
                return Call(token.span, self.defining)
        raise self.misplaced(token)

    def begin(self, token: Token) -> Begin:
        test, turn = self.block(token, "UNTIL", "WHILE", "AGAIN")
        if turn.word == "WHILE":
            body, end = self.block(turn, "REPEAT")
            return Begin(token.span, "WHILE", test, body, turn.span, end.span)
        if turn.word == "UNTIL":
            return Begin(token.span, "UNTIL", test, [], turn.span, turn.span)
        return Begin(token.span, "AGAIN", test, [], turn.span, turn.span)

    def slot(self, opener: Token) -> Slot:
        inside, closer = self.verbatim(opener, "}", forbidden=("{", ";"))
        span = opener.span
        if closer.span.end > span.end:
            span = span._replace(end=closer.span.end)
        slot = parse_slot(
            span,
            inside,
            default_name=f"#{len(self.tree.slots) + 1}",
            variables=self.tree.variables,
            parse_option=self.option,
            limits=self.limits,
        )
        check_shared(slot, self.named_slots.setdefault(slot.name, slot))
        self.tree.slots.append(slot)
        self.uses_heap |= any(place.area == "heap" for place in slot.observed + slot.places)
        return slot

    def option(self, token: Token) -> list[Node]:
        """The code of one option of `choose`, which may be a macro."""
        if token.word in RESERVED - {"EXIT", "LEAVE", "RECURSE"}:
            raise SourceError(
                f"{token.text} cannot be an option",
                token.span,
                "Put the whole structure in a word or a macro, and choose that.",
            )
        self.tokens.put_back(token._replace(word="}"))
        self.tokens.put_back(token)
        return self.block(token, "}")[0]

    def verbatim(
        self, opener: Token, closer: str, forbidden: tuple[str, ...]
    ) -> tuple[list[Token], Token]:
        """The words up to `closer`, with no macro expanded."""
        words: list[Token] = []
        while (token := self.tokens.next()) and token.word not in forbidden:
            if token.word == closer:
                return words, token
            words.append(token)
        raise SourceError(f"this {opener.text} is never closed", opener.span, f"Add {closer}.")

    def declare(self, token: Token) -> None:
        match token.word:
            case ":":
                self.define(token)
            case "MACRO:":
                name = self.new_name(token)
                self.dictionary[name.word] = self.verbatim(token, ";", (":", "MACRO:"))[0]
            case "CONSTANT":
                value = self.preceding_value(token)
                self.dictionary[self.new_name(token).word] = value
            case "VARIABLE" | "CREATE":
                word = self.new_name(token).word
                self.dictionary[word] = self.tree.variables[word] = len(self.tree.heap)
                self.allot(1 if token.word == "VARIABLE" else self.size_after_allot(), token.span)
            case "ALLOT":
                self.allot(self.preceding_value(token), token.span)
            case ",":
                self.allot(1, token.span, self.preceding_value(token))

    def define(self, colon: Token) -> None:
        name = self.new_name(colon)
        self.defining = self.dictionary[name.word] = Definition(name.span, name.text)
        self.tree.definitions.append(self.defining)
        body, closer = self.block(colon, ";")
        self.defining.body = [*body, Return(closer.span)]
        self.defining = None

    def new_name(self, declarer: Token) -> Token:
        name = self.tokens.next(naming=True)
        if name is None or name.word in RESERVED or name.number is not None:
            raise SourceError(
                f"{declarer.text} needs a name after it",
                (name or declarer).span,
                "A name is any word but a number or a control word.",
            )
        self.tree.variables.pop(name.word, None)
        return name

    def size_after_allot(self) -> int:
        """Read the thesis's order, `CREATE name ALLOT 4`, if that is what follows."""
        word = self.tokens.next()
        if word is None or word.word != "ALLOT":
            if word:
                self.tokens.put_back(word)
            return 0
        size = self.next_word()
        if size is None or size.number is None:
            raise SourceError("ALLOT needs a size", word.span, "Write CREATE name 4 ALLOT.")
        return size.number

    def allot(self, count: int, span: Span, value: int = 0) -> None:
        if count < 0:
            raise SourceError("ALLOT needs a size from 0 up", span)
        if len(self.tree.heap) + count > self.limits.max_cells:
            raise SourceError(
                f"the heap would have more than {self.limits.max_cells:,} cells",
                span,
                f"Allot fewer, or raise {setting('max_cells')}.",
            )
        self.tree.heap += [value] * count

    def preceding_value(self, token: Token) -> int:
        """Take the constant expression before `token` out of the program, and work it out."""
        main, expression, missing = self.tree.main, [], 1
        while missing and main and isinstance(node := main[-1], Push | Operator):
            missing += node.arity - 1 if isinstance(node, Operator) else -1
            expression.append(node)
            main.pop()
        if missing:
            raise SourceError(
                f"{token.text} needs a number just before it",
                token.span,
                "Its value is fixed before the program runs. Keep a computed one in a VARIABLE.",
            )
        stack: list[int] = []
        for node in reversed(expression):
            if isinstance(node, Push):
                stack.append(node.value)
            else:
                stack[-node.arity :] = [self.folded(node, stack[-node.arity :])]
        return stack[0]

    def folded(self, node: Operator, operands: list[int]) -> int:
        if not node.defined(*operands):
            raise SourceError("division by zero", node.span)
        value: int = node.function(*operands)
        if value.bit_length() > self.limits.max_bits:
            raise SourceError(
                "this constant is too large", node.span, f"See {setting('max_bits')}."
            )
        return value

    def check_heap_places(self, slot: Slot) -> None:
        for place in slot.observed + slot.places:
            if place.area == "heap" and place.position >= len(self.tree.heap):
                raise SourceError(f"{place.label} is outside the heap", slot.span, "ALLOT more.")

    def misplaced(self, token: Token) -> SourceError:
        if token.word in _OPENER_OF:
            problem = f"this {token.text} has no {_OPENER_OF[token.word]} before it"
            return SourceError(problem, token.span, "Remove it, or add the word that it closes.")
        if token.word in _DECLARING:
            opener = self.open[-1]
            problem = f"found {token.text} inside the {opener.text} of line {opener.span.line}"
            return SourceError(problem, token.span, "Close that first, or move this out of it.")
        home = "a DO … LOOP" if token.word == "LEAVE" else "a definition"
        return SourceError(f"{token.text} works only inside {home}", token.span)

    def advice(self, token: Token) -> str:
        from difflib import get_close_matches

        span = token.span
        defined = rf"(?<!\S)(:|MACRO:|VARIABLE|CREATE|CONSTANT)\s+{re.escape(token.text[:60])}\s"
        if re.compile(defined, re.IGNORECASE).search(span.text, span.end):
            return "It is defined further down. Move the definition above its first use."
        if token.word in (".", ".S", '."', "CR", "EMIT", "BYE"):
            return "There are no printing words: a program's result is the stack that it leaves."
        if token.word[0] == ":" or token.word[-1] == ";":
            return "Forth needs spaces around : and ;."
        known = [*self.dictionary, *vocabulary.NAMES, *RESERVED]
        close = get_close_matches(token.word[:60], known, n=1)
        return f"Did you mean {close[0]}?" if close else "Define it first, with : name … ;."
