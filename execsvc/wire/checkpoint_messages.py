"""The messages about checkpoints."""

from execsvc.wire.declaration import ARRAY, BOOL, MAP, STR, node, optional

CHECKPOINT_MESSAGES = (
    node(
        "node.save",
        "Replaces a checkpoint with the array or dict that it carries, `handles` as [key, handle] "
        "and `variables` as [key, name, layout]. A nil key is the whole. Its output is nil.",
        path=STR,
        handles=ARRAY,
        variables=ARRAY,
        metadata=optional(MAP),
        compress=optional(BOOL),
    ),
    node(
        "node.load",
        "Reads a checkpoint, or the arrays in `names`.",
        path=STR,
        names=optional(ARRAY),
        metadata=optional(BOOL),
    ),
    node(
        "node.restore",
        "Assigns arrays of a checkpoint to `variables`, all or none. Its output is nil.",
        path=STR,
        variables=ARRAY,
    ),
)
