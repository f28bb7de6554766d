"""The messages about devices and their back ends."""

from execsvc.wire.declaration import ARRAY, BIN, INT, STR, call, node, optional

DEVICE_MESSAGES = (
    call("device.list", "Answers a map for each device."),
    call("backend.open", "Starts a back end if need be, and answers a map about it.", name=STR),
    call("backend.reset", "Gives it a new client. Answers the new incarnation.", name=STR),
    node("node.copy", "Copies a handle to a device.", device=STR, handle=INT),
    node(
        "node.run_on",
        "A `node.run` on a device. `placement` judges inputs that lie on another.",
        device=STR,
        placement=optional(STR),
        op=STR,
        inputs=ARRAY,
        attrs=optional(BIN),
        outputs=optional(INT),
    ),
    node(
        "node.call_on",
        "A `node.call` on a device, likewise.",
        device=STR,
        placement=optional(STR),
        function=INT,
        inputs=ARRAY,
        outputs=INT,
    ),
)
