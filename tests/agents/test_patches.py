import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftwarden.agents import patches
from driftwarden.agents.patches import apply_patch, make_patch, outline
from driftwarden.errors import StateError

STATE = np.random.default_rng(0).normal(size=12_000).tobytes() + bytes(20_000)
EDITS = st.lists(st.tuples(st.integers(0, len(STATE)), st.integers(0, 9000), st.binary(max_size=300)))


def slow_cuts(data):
    cuts = [0]
    while (start := cuts[-1]) < len(data):
        last = min(start + patches._LONGEST, len(data))
        rolling = {
            place: sum(int(patches._GEAR[data[place - back]]) << back for back in range(64)) % 2**64
            for place in range(start + patches._SHORTEST, last)
        }
        cuts.append(next((place for place, value in rolling.items() if value < patches._RARE), last))
    return cuts


def test_cuts_equal_the_slow_twin():
    data = STATE[-26_000:-14_000]
    assert patches._cuts(np.frombuffer(data, np.uint8), patches._GEAR).tolist() == slow_cuts(data)


@given(EDITS)
def test_a_chain_of_patches_gives_each_state(edits):
    state, known = STATE, outline(STATE)
    for place, removed, added in edits:
        changed = state[:place] + added + state[place + removed :] or b"never empty"
        patch, known = make_patch(known, changed)
        assert apply_patch(state, patch) == changed
        state = changed


def test_a_shift_of_everything_costs_only_the_place_that_changed():
    patch, _ = make_patch(outline(STATE), STATE[:1000] + b"odd" + STATE[1000:])
    assert len(patch) < 5000


def test_a_patch_on_the_wrong_state_is_refused():
    patch, _ = make_patch(outline(STATE), STATE + b"more")
    with pytest.raises(StateError):
        apply_patch(STATE[:100], patch)
