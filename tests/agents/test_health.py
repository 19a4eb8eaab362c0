import logging

from driftwarden.agents import health


def test_a_stall_is_logged_then_fails_the_probes_then_ends_the_worker(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    clock = [0]
    monkeypatch.setattr(health.time, "monotonic", lambda: clock[0])
    state = health.Health(stall_seconds=120)
    state.progress("reaching Kafka")
    assert (state.stall(), state.unready()) == (None, "joining the group")
    state.loading = None

    def after(seconds):
        clock[0] = seconds
        state.progress("processing")
        return [bool(one) for one in (state.check(), state.stall(), state.unready())], len(caplog.messages)

    assert after(20) == ([False, False, False], 0)
    assert after(40) == ([False, False, False], 1)
    assert after(130) == ([False, True, True], 1)
    assert after(370) == ([True, True, True], 1)
    state.progress("reaching Kafka")
    assert after(371) == ([False, False, False], 2)
    assert caplog.messages == ["no progress in reaching Kafka for 40 s", "making progress again"]
