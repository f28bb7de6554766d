"""What the `messages` target starts from."""

from execsvc.wire.messages import TO_DAEMON


def test_a_new_message_joins_a_conversation(monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath)
    from scripts.fuzzing.conversations import SCRIPTS

    said = {message[0] for script in SCRIPTS for message in script}
    assert set(TO_DAEMON) - said == {"cluster.join"}
