import pytest

from uamp._util import progress as module


@pytest.mark.parametrize(
    ("first", "later", "steps", "said"),
    [
        (20, 0.01, 1000, None),
        (20, 1, 605, "10 minutes"),
        (3600, 3600, 4, "3 hours"),
        (1, 1, 50, None),
    ],
)
def test_long_work_says_once_how_long_it_will_take_and_compiling_does_not_count(
    first, later, steps, said, monkeypatch, caplog
):
    clock = iter([0, *(first + later * step + 9 * (step > 1) for step in range(steps))])
    monkeypatch.setattr(module, "monotonic", lambda: next(clock))
    with module.progress("certifying", steps, "nodes") as advance:
        for _ in range(steps):
            advance(1)
    assert caplog.messages == ([f"certifying ({steps} nodes) will take about {said} more"] if said else [])


def test_a_costly_first_step_does_not_set_the_pace_of_the_cheap_ones(monkeypatch, caplog):
    clock = iter([0, 100])
    monkeypatch.setattr(module, "monotonic", lambda: next(clock))
    with module.progress("certifying", 301, "nodes", effort=400) as advance:
        advance(1, 100)
    assert caplog.messages == ["certifying (301 nodes) will take about 5 minutes more"]
