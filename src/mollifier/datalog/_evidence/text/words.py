"""From each entity's text to its terms, and to tables that weigh them.

A term is a word, a word's stem, two neighbouring stems, or a run of letters in a name. In a script
without spaces each character is a word, so that pairs of characters do the work of words.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array

from mollifier.datalog._graph.matrices import rows_of

if TYPE_CHECKING:
    import polars as pl

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[[{_UNSPACED}]&&\p{{L}}]\p{{M}}*|[[\p{{L}}\p{{M}}\p{{N}}]--[[{_UNSPACED}]&&\p{{L}}]]+"
_END_OF_NAME = re.compile(r", |[，、\n]")
_BEFORE_NAME = re.compile(r".*[/#=]")  # A namespace, a table, or the column of a category.
_LONGEST_NAME = 100  # In characters. A longer first clause is part of the description.
# Pairs of an ending's letters and the fewest that must remain. Cutting such an ending off a word
# gives its stem, if the texts have that shorter word too: "oaks" has the stem "oak".
_STEMS = ((3, 4), (2, 4), (1, 3))
_NOTABLE = 0.15  # A proof leaves out words that weigh less than this share of its weightiest.


class Weighting(NamedTuple):
    """How terms are weighed. A model file keeps it.

    A term that n of N entities have carries log((N + 1) / n) nats. A word's prominence is 1 in a
    name. In a description it is `faintest + (1 - faintest) * exp(-s / fading)`, where s is the nats
    of the words before it, since descriptions tend to say first what a thing is.
    """

    pair: float = 0.6  # The share of its nats that a pair of words keeps, as each word counts too.
    fading: float = 20.0  # Nats of a description after which a word is 1/e as prominent.
    faintest: float = 0.3  # The prominence of the last words of a long description.
    unsaid: float = 2.0  # Nats added to a name, so that to mention a common word says little.
    letters: int = 4  # Names are also compared by their runs of this many letters.


def name_and_description(entity: str, text: str) -> tuple[str, str]:
    """An entity's name is its key if that has no digit, or else its text up to the first comma."""
    key = _BEFORE_NAME.sub("", entity).replace("_", " ")
    first, *rest = _END_OF_NAME.split(text, maxsplit=1)
    key_is_name = not any(map(str.isdigit, key))
    if key_is_name and first.replace("_", " ").casefold() != key.casefold():
        return key, text
    if len(first) > _LONGEST_NAME:
        return "", text
    return first.replace("_", " "), "".join(rest)


class Words:
    """The terms of a graph's entities. Each table has a row for an entity, a column for a term.

    The tables leave out terms that only one entity has, since those can match nothing.
    """

    def __init__(
        self, entities: Sequence[str], texts: Mapping[str, str], weighting: Weighting
    ) -> None:
        import polars as pl  # It takes a while to import, and other models open without it.

        self.entities, self.texts, self._weighting = entities, texts, weighting
        parts = [name_and_description(entity, texts.get(entity, "")) for entity in entities]
        self.names = [name for name, _ in parts]
        fields = pl.Series([field for pair in parts for field in pair], dtype=pl.String)
        split = fields.str.normalize("NFKC").str.to_lowercase().str.extract_all(_WORD)
        self._name_words, self._words = split.gather_every(2), split.explode().drop_nulls()
        self._starts = np.append(0, np.cumsum(split.list.len().to_numpy(), dtype=int))
        field = np.repeat(np.arange(len(split)), np.diff(self._starts))
        self._owner, self._in_name = field // 2, field % 2 == 0
        self._first = self._starts[field]
        self._terms = _terms(self._words, self._first == np.arange(len(field)), self._in_name)

    def table(self, name: str) -> csr_array:
        """One of the tables below."""
        return getattr(self, name)

    @cached_property
    def text(self) -> csr_array:
        """TF-IDF vectors of length 1, in which a word counts by its prominence."""
        return self._shared(normalised(self._held(self._prominence) * self._rarity))

    @cached_property
    def keywords(self) -> csr_array:
        """The prominence of each term."""
        return self._shared(self._held(self._prominence))

    @cached_property
    def description(self) -> csr_array:
        """The prominence of each term of the description."""
        return self._shared(self._held(self._prominence * ~self._in_name))

    @cached_property
    def name(self) -> csr_array:
        """1 for each term of the name."""
        return self._shared(self._held(self._in_name))

    @cached_property
    def name_shares(self) -> csr_array:
        """The share of the name's information that each of its terms carries."""
        nats = (self._held(self._in_name) * self._rarity).tocsr()
        return self._shared(scaled(nats, 1 / (nats.sum(axis=1) + self._weighting.unsaid)))

    @cached_property
    def spelling(self) -> csr_array:
        """TF-IDF vectors of length 1 over the name's runs of letters. Its columns are its own."""
        owners, _ = self._runs
        held = _largest_of(owners, self._run_numbers, np.ones(len(owners)), len(self.entities))
        holders = np.bincount(held.indices, minlength=held.shape[1])
        return _without_lone(normalised(held * self._rarity_of(holders)), holders)

    def phrases(self, table: str, entity: int, amounts: Mapping[int, float]) -> list[str]:
        """The stretches of an entity's text that hold these terms of a table, weightiest first."""
        if table == "spelling":
            owners, runs = self._runs
            own = range(*owners.searchsorted([entity, entity + 1]))
            weights = np.array([amounts.get(int(self._run_numbers[at]), 0.0) for at in own])
            stretches = _stretches(weights, weights > 0, weights > 0)
            letters = ([runs[own[at]] for at in stretch] for stretch in stretches)
            return ["".join([first, *(r[-1] for r in rest)]).strip() for first, *rest in letters]
        first, last = self._starts[[2 * entity, 2 * entity + 2]].tolist()
        word, stem, pair = np.vectorize(lambda term: amounts.get(term, 0.0), otypes=[float])(
            self._terms[:, first:last]
        )
        joined = (pair > 0) & (self._first[first:last] < np.arange(first, last))
        weights = word + stem + pair
        notable = weights >= _NOTABLE * weights.max(initial=0)
        joined &= notable
        stretches = _stretches(weights, notable & (weights > 0) | np.roll(joined, -1), joined)
        words = self._words[first:last]
        written = [_written(words.gather(stretch)) for stretch in stretches]
        return [own for n, own in enumerate(written) if not any(own in e for e in written[:n])]

    @cached_property
    def _runs(self) -> tuple[Int[np.ndarray, " runs"], "pl.Series"]:
        """Each name's runs of letters in order, and whose they are."""
        import polars as pl

        size, name = self._weighting.letters, pl.col("name")
        frame = pl.DataFrame({"name": " " + self._name_words.list.join(" ") + " "}).with_row_index()
        places = pl.int_ranges(name.str.len_chars().cast(int) - size + 1)
        frame = frame.with_columns(at=places).explode("at").drop_nulls()
        runs = frame.select(name.str.slice(pl.col("at"), size)).to_series()
        return frame["index"].to_numpy().astype(int), runs

    @cached_property
    def _run_numbers(self) -> Int[np.ndarray, " runs"]:
        return _numbered(self._runs[1])

    @cached_property
    def _holders(self) -> Int[np.ndarray, " terms"]:
        held = self._held(np.ones(len(self._owner)))
        return np.bincount(held.indices, minlength=held.shape[1])

    @cached_property
    def _rarity(self) -> Float[np.ndarray, " terms"]:
        rarity = self._rarity_of(self._holders)
        rarity[self._terms[:2].max(initial=0) + 1 :] *= self._weighting.pair
        return rarity

    @cached_property
    def _prominence(self) -> Float[np.ndarray, " words"]:
        """1 in the name. In the description it fades with how much has been said before."""
        nats = self._rarity[self._terms[0]]
        before = np.cumsum(nats, dtype=float) - nats
        fresh = np.exp((before[self._first] - before) / self._weighting.fading)
        faintest = self._weighting.faintest
        return np.where(self._in_name, 1, faintest + (1 - faintest) * fresh)

    def _rarity_of(self, holders: np.ndarray) -> np.ndarray:
        return np.log((len(self.entities) + 1) / np.maximum(holders, 1)).astype(np.float32)

    def _held(self, values: np.ndarray) -> csr_array:
        """For each entity and term, the largest of the values of the words that give it."""
        given = (self._terms >= 0) & (values > 0)
        owners, values = (np.broadcast_to(each, given.shape) for each in (self._owner, values))
        held = _largest_of(owners[given], self._terms[given], values[given], len(self.entities))
        held.resize(len(self.entities), self._terms.max(initial=0) + 1)
        return held

    def _shared(self, table: csr_array) -> csr_array:
        return _without_lone(table, self._holders)


def scaled(table: csr_array, factors: Float[np.ndarray, " rows"]) -> csr_array:
    values = (table.data * factors[rows_of(table)]).astype(np.float32)
    return csr_array((values, table.indices, table.indptr), table.shape)


def normalised(table: csr_array) -> csr_array:
    """With rows of length 1."""
    table = table.tocsr()
    squares = np.bincount(rows_of(table), np.square(table.data), table.shape[0])
    return scaled(table, np.maximum(squares, 1e-30) ** -0.5)


def _terms(
    words: "pl.Series", is_first: Bool[np.ndarray, " words"], in_name: Bool[np.ndarray, " words"]
) -> Int[np.ndarray, "3 words"]:
    """The numbers of each word, of its stem, and of its stem after the one before, or −1.

    The start of a name counts as a word before its first, which tells a first name from a last.
    """
    vocabulary, numbers = words.unique().sort().to_list(), _numbered(words)
    number_of, size = {word: n for n, word in enumerate(vocabulary)}, len(vocabulary)
    stems = np.array([number_of[stem_of(word, number_of)] for word in vocabulary], int)[numbers]
    before = np.where(is_first, size, np.roll(stems, 1))
    pairs = 2 * size + np.unique(before * size + stems, return_inverse=True)[1]
    return np.stack([numbers, size + stems, np.where(is_first & ~in_name, -1, pairs)])


def stem_of(word: str, vocabulary: Mapping[str, object]) -> str:
    """The shortest word of the texts that differs from this one only by lacking an ending."""
    for ending, least in () if word[-1].isdigit() else _STEMS:
        if len(word) - ending >= least and word[:-ending] in vocabulary:
            return word[:-ending]
    return word


def _numbered(strings: "pl.Series") -> Int[np.ndarray, " strings"]:
    """Each string's place among the distinct ones, sorted."""
    import polars as pl

    return strings.cast(pl.Enum(strings.unique().sort())).to_physical().to_numpy().astype(int)


def _largest_of(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, size: int) -> csr_array:
    """A table of these cells. One that recurs keeps its largest value."""
    width = columns.max(initial=0) + 1
    order = np.argsort(keys := rows * width + columns)
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    largest = np.maximum.reduceat(values[order].astype(np.float32), firsts)
    places = (each[order[firsts]].astype(np.int32) for each in (rows, columns))
    return csr_array((largest, tuple(places)), (size, width))


def _without_lone(table: csr_array, holders: Int[np.ndarray, " terms"]) -> csr_array:
    table.data[holders[table.indices] < 2] = 0
    table.eliminate_zeros()
    return table


def _stretches(weights: np.ndarray, chosen: np.ndarray, joined: np.ndarray) -> list[list[int]]:
    """The chosen places, each with those after it that are `joined` on. The weightiest first."""
    found: list[list[int]] = []
    for place in np.flatnonzero(chosen).tolist():
        if joined[place] and found and found[-1][-1] == place - 1:
            found[-1].append(place)
        else:
            found.append([place])
    return sorted(found, key=lambda stretch: -weights[stretch].sum())


def _written(words: "pl.Series") -> str:
    """Words with spaces between them, unless their script has none."""
    return ("" if words.str.contains(f"[{_UNSPACED}]").all() else " ").join(words)
