"""The targets, as `module:class`. Each is imported only by the process that runs it."""

TARGETS = {
    name: f"{__name__}.{place}"
    for name, place in {
        "frames": "frames:Frames",
        "messages": "messages:Messages",
        "items": "items:Items",
        "attributes": "attributes:Attributes",
        "definitions": "definitions:Definitions",
        "heads": "heads:Heads",
        "http": "http:Requests",
        "inference": "inference:Bodies",
        "grpc": "grpc:Tensors",
        "targets": "addresses:Addresses",
        "settings": "settings:Sources",
        "model-config": "model_config:Configs",
        "checkpoints": "checkpoints:Checkpoints",
        "client": "client:Replies",
    }.items()
}
