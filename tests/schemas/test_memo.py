from driftwarden.schemas.memo import MOST_NAMES, Memo


def test_a_result_is_made_once_and_the_memory_is_bounded():
    memo = Memo(list, len)
    assert memo["a", "b"] is memo["a", "b"]
    for start in range(200):
        assert memo[range(start, start + 5000)][0] == start
        assert sum(map(len, memo)) <= MOST_NAMES + 5000
