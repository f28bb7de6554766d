"""A transfer takes its memory as it is parsed, which is before earlier messages are handled."""

import numpy as np

from execsvc.wire.frames import pack_frame
from execsvc.wire.inbox import Inbox


def test_a_transfer_takes_no_memory_until_the_frees_ahead_of_it_are_handled():
    sizes = []
    inbox = Inbox(lambda nbytes: sizes.append(nbytes) or np.empty(nbytes, np.uint8))
    inbox.feed(pack_frame(("free", 0, [1])) + pack_frame(("transfer", 2, 100)))
    assert (inbox.messages.popleft(), inbox.paused, sizes) == (("free", 0, (1,)), True, [])
    inbox.parse()
    assert (inbox.paused, sizes) == (False, [100])
