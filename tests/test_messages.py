"""What processes send each other arrives as a pickle would, and can name no code."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays

from mollifier._runtime.messages import decode, encode
from mollifier.datalog._answers.answer import Answer, Answers, Factor
from mollifier.datalog._answers.labels import Labels
from mollifier.datalog._language.syntax import Value
from mollifier.errors import MollifierError, SourceError, Span

KEYS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
VALUES = st.recursive(
    KEYS | st.builds(range, st.integers()) | st.builds(np.float32, st.floats(width=32)),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner),
)
TYPES = arrays.scalar_dtypes() | st.just(np.dtype([("a", "f8"), ("b", "i4", (3,))]))


@given(VALUES)
def test_plain_values_keep_their_types(value):
    assert repr(decode(encode([value, value]))) == repr([value, value])


@given(st.lists(arrays.arrays(TYPES, arrays.array_shapes(min_dims=0, min_side=0))))
def test_arrays_arrive_whole_and_can_be_changed(sent):
    sent = [array.T for array in sent]
    for array, found in zip(sent, decode(encode(sent)), strict=True):
        assert (found.dtype, found.shape) == (array.dtype, array.shape)
        assert found.tobytes() == array.tobytes()
        assert found.flags.writeable


def test_our_own_classes_arrive_and_what_they_share_is_sent_once():
    labels, fact = Labels(a="Ann"), ("a", "age", Value("3"))
    answer = Answer("3", fact, 1.0, 0.5, False, [], priors=[Factor("x", 1)], labels=labels)
    error = SourceError("no", Span("f", "text", 0, 1))
    sent = [Answers([answer]), labels, error, Counter("aab"), {frozenset([1])}]
    answers, found_labels, found_error, *rest = found = decode(encode(sent))
    assert list(map(type, found)) == list(map(type, sent))
    assert (answers, str(found_error), rest) == ([answer], str(error), sent[3:])
    assert answers[0].labels is found_labels
    assert type(answers[0].fact[2]) is Value


@pytest.mark.parametrize(
    "written",
    [
        {"os:system": ["true"]},
        {"mollifier._runtime.files:Path": ["a"]},  # Imported there, and not ours.
        {"mollifier.cli:main": []},
        {"mollifier.__main__:main": []},
        {"mollifier._runtime.peers:Peers": [None]},  # Ours, but not data.
        {"array": ["|O", [1], 0]},
        {"array": ["<f8", [99], 0]},
    ],
)
def test_a_message_names_nothing_but_data(written):
    text = json.dumps(written).encode()
    with pytest.raises(MollifierError, match="cannot be read"):
        decode(len(text).to_bytes(8, "little") + text + bytes(8))


@pytest.mark.parametrize("value", [print, np.array([None]), object()])
def test_what_cannot_be_sent_fails_in_the_sender(value):
    with pytest.raises(TypeError, match="cannot be sent"):
        encode(value)
