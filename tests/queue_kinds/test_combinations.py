"""Settings work together, or are refused at creation with the reason."""

import itertools
import math
import pickle

import numpy as np
import pytest

import execsvc
from support.leases import dead_letters_of

KINDS = [
    ("durable", True),
    ("order", "priority"),
    ("order", "shuffle"),
    ("on_full", "drop_oldest"),
    ("max_age", 60),
    ("max_attempts", 2),
    ("dedupe_window", 10),
    ("exclusive", True),
    ("writers", 1),
]


def combinations(size):
    every = map(dict, itertools.combinations(KINDS, size))
    return [settings for settings in every if len(settings) == size]


def clash_in(settings):
    """Return words of which a refusal must have one, or nothing if the settings work."""
    clashes = {"exclusive"} | ({"on_full", "max_age"} if "order" in settings else set())
    return clashes & set(settings) if "durable" in settings else set()


def put_to_work(svc, q, settings):
    with q.writer() as writer:
        for number in (0, 1, 1, 2):
            priority = -number if q.order == "priority" else None
            writer.put(number, id=number, priority=priority)
    assert q.is_closed() == ("writers" in settings)
    q.close()
    acked = []
    for lease in q.leases():
        with lease:
            if lease.item == 1 and lease.attempt <= 2:
                lease.nack()
            else:
                acked.append(lease.item)
    expected = [0, 2] if "max_attempts" in settings else [0, 1, 2]
    arrange = {"fifo": list, "priority": reversed, "shuffle": sorted}[q.order]
    assert list(arrange(acked)) == expected
    if "max_attempts" in settings:
        assert dead_letters_of(svc, q).dequeue(timeout=0) == 1


@pytest.mark.sampled
@pytest.mark.parametrize(
    "size", [1, 2, *(pytest.param(n, marks=pytest.mark.slow) for n in (3, 4, 5))]
)
def test_kinds_work_together_or_are_refused_with_the_reason(svc, name, size):
    for number, settings in enumerate(combinations(size)):
        print(settings)  # So that a failure shows which.
        if clashes := clash_in(settings):
            with pytest.raises(execsvc.InvalidArgumentError, match="durable") as caught:
                svc.queue(f"{name}-{number}", **settings)
            assert any(word in str(caught.value) for word in clashes)
            assert not {f"{name}-{number}", f"{name}-{number}.dead"} & set(svc.queues())
        else:
            q = svc.queue(f"{name}-{number}", **settings)
            put_to_work(svc, q, settings)
            q.delete()


@pytest.mark.parametrize(("setting", "value"), KINDS)
def test_setting_is_shown_and_must_match_when_given(svc, name, setting, value):
    created = svc.queue(name, **{setting: value})
    for q in (
        svc.queue(name),
        svc.queue(name, **{setting: value}),
        pickle.loads(pickle.dumps(created)),
    ):
        assert getattr(q, setting) == q.stats()[setting] == value
    with pytest.raises(AttributeError):
        setattr(created, setting, value)
    svc.queue(f"{name}-plain")
    with pytest.raises(execsvc.AlreadyExistsError, match=setting):
        svc.queue(f"{name}-plain", **{setting: value})


def test_defaults_given_outright_must_match_too(svc, name):
    plain = {"durable": False, "order": "fifo", "on_full": "block", "dedupe_window": 100_000}
    svc.queue(name, durable=True, on_full="drop_oldest", dedupe_window=5)
    for setting in ("durable", "on_full", "dedupe_window"):
        with pytest.raises(execsvc.AlreadyExistsError, match=setting):
            svc.queue(name, **{setting: plain[setting]})
    assert plain.items() <= svc.queue(f"{name}-plain").stats().items()


def test_either_dead_letter_setting_alone_opens_an_existing_queue(svc, name):
    svc.queue(name, max_attempts=3, dead_letter=f"{name}-failed")
    assert svc.queue(name, max_attempts=3).dead_letter == f"{name}-failed"
    assert svc.queue(name, dead_letter=f"{name}-failed").max_attempts == 3


@pytest.mark.parametrize(
    ("setting", "values"),
    {
        "durable": ["yes", 2],
        "exclusive": ["no", 2],
        "order": ["sideways", "", 1, ["fifo"]],
        "on_full": ["drop_newest", True, {}],
        "max_age": [0, -1, math.nan, "1", True],
        "max_attempts": [0, -1, 1.5, "3", True, 2**64],
        "dead_letter": ["", 3, "x" * 256],
        "dedupe_window": [-1, 1.5, "3", 2**64],
        "writers": [0, -1, 1.5, "3", True],
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_setting_is_refused_by_name(svc, name, setting, values):
    for value in values:
        with pytest.raises(execsvc.InvalidArgumentError, match=setting.replace("_", ".")):
            svc.queue(name, **{"max_attempts": 1, setting: value})
            pytest.fail(f"{value!r} was accepted")
    assert not [each for each in svc.queues() if each.startswith(name)]


def test_numpy_numbers_are_good_settings(svc, name):
    q = svc.queue(name, max_age=np.float32(60), max_attempts=np.int64(2), writers=np.uint8(1))
    assert (q.max_age, q.max_attempts, q.writers) == (60, 2, 1)


def test_unfit_dead_letter_queues_are_refused(svc, name):
    svc.queue(f"{name}-memory")
    svc.queue(f"{name}-typed", spec=execsvc.Spec("int64", ()))
    for settings, reason in [
        ({"dead_letter": f"{name}-new"}, "max_attempts"),
        ({"dead_letter": name, "max_attempts": 1}, "dead_letter"),
        ({"dead_letter": f"{name}-memory", "max_attempts": 1, "durable": True}, "durable"),
        ({"dead_letter": f"{name}-typed", "max_attempts": 1}, "spec"),
    ]:
        with pytest.raises(execsvc.InvalidArgumentError, match=reason):
            svc.queue(name, **settings)
    assert not {name, f"{name}-new"} & set(svc.queues())


def test_name_too_long_for_its_dead_letter_suffix_is_refused(svc, name):
    with pytest.raises(execsvc.InvalidArgumentError, match="dead"):
        svc.queue(name.ljust(255, "x"), max_attempts=1)


@pytest.mark.slow
def test_durable_needs_a_data_folder(start_daemon):
    with execsvc.connect(start_daemon().unix) as svc:
        with pytest.raises(execsvc.FailedPreconditionError, match=r"data.dir"):
            svc.queue("q", durable=True, max_attempts=1)
        assert svc.queues() == []
