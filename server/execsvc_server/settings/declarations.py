"""Every setting, declared once: here, or with the limits.

A field of `Settings` is thereby a flag of `execsvc serve`, a key of the configuration file,
an `EXECSVC_*` variable and a keyword of `connect("local", ...)`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, get_type_hints

from execsvc.address import Address
from execsvc.devices import PLACEMENTS
from execsvc_server.settings import roots, tables, values
from execsvc_server.settings.limits import Limits
from execsvc_server.settings.option import Option, Topic


def _file(text: str) -> Option:
    return Option(Topic.SECURITY, values.parse_file, "FILE", text)


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings(Limits):
    """The settings in force, already checked."""

    listen: Annotated[
        tuple[Address, ...],
        Option(
            Topic.ADDRESSES,
            values.parse_listen,
            "ADDRESS",
            "unix:PATH, HOST:PORT, or a bare PORT on loopback; port 0 picks a free one "
            "(default: this user's default socket)",
            repeatable=True,
        ),
    ] = ()

    auth: Annotated[
        str | None,
        Option(
            Topic.SECURITY,
            values.parse_secret,
            "SECRET",
            "the shared secret, needed to listen beyond loopback; other users can read a "
            "command line, so prefer --auth-file",
        ),
    ] = field(default=None, repr=False)

    auth_file: Annotated[str | None, _file("a file that holds the shared secret")] = None

    inference_auth: Annotated[
        str | None,
        Option(
            Topic.SECURITY,
            values.parse_secret,
            "SECRET",
            "a second secret, which grants inference only",
        ),
    ] = field(default=None, repr=False)

    inference_auth_file: Annotated[str | None, _file("a file that holds the second secret")] = None

    tls_cert: Annotated[
        str | None, _file("a certificate chain in PEM; turns TLS on for every TCP address")
    ] = None

    tls_key: Annotated[
        str | None, _file("the certificate's private key, unless it is in the same file")
    ] = None

    tls_client_ca: Annotated[
        str | None, _file("demand client certificates that these authorities signed")
    ] = None

    allow_host: Annotated[
        tuple[str, ...],
        Option(
            Topic.SECURITY,
            values.parse_host_names,
            "NAME",
            "another name that an HTTP request's Host header may give",
            repeatable=True,
        ),
    ] = ()

    model: Annotated[
        Mapping[str, str | tables.DeclaredModel],
        Option(
            Topic.MODELS,
            tables.parse_models,
            "NAME=SOURCE",
            "a model to load (.onnx, .pt2, .pt or .py), from a PATH or from hf:ORG/REPO/FILE",
            repeatable=True,
        ),
    ] = field(default_factory=dict)

    model_repository: Annotated[
        tuple[str, ...],
        Option(
            Topic.MODELS,
            values.parse_folders,
            "FOLDER",
            "a folder of models in Triton's layout, such as NAME/1/model.onnx",
            repeatable=True,
        ),
    ] = ()

    model_poll: Annotated[
        float | None,
        Option(
            Topic.MODELS,
            values.parse_interval,
            "TIME|off",
            "how often to look for changes in a model repository (default: 2s)",
        ),
    ] = 2.0

    queue: Annotated[
        Mapping[str, Mapping[str, Any]],
        Option(
            Topic.QUEUES,
            tables.parse_queues,
            "NAME={KEY=VALUE,...}",
            "a queue to create at the start, with the keywords of svc.queue",
            repeatable=True,
        ),
    ] = field(default_factory=dict)

    pipe: Annotated[
        Mapping[str, tables.DeclaredPipe],
        Option(
            Topic.QUEUES,
            tables.parse_pipes,
            "NAME={KEY=VALUE,...}",
            "a pipe to run, with the names of its source, through and sink",
            repeatable=True,
        ),
    ] = field(default_factory=dict)

    http: Annotated[
        tuple[Address, ...],
        Option(
            Topic.ADDRESSES,
            values.parse_listen,
            "ADDRESS",
            "where to serve the Open Inference Protocol over HTTP, and /metrics (default: nowhere)",
            repeatable=True,
        ),
    ] = ()

    grpc: Annotated[
        tuple[Address, ...],
        Option(
            Topic.ADDRESSES,
            values.parse_listen,
            "ADDRESS",
            "where to serve the Open Inference Protocol over gRPC (default: nowhere)",
            repeatable=True,
        ),
    ] = ()

    model_control: Annotated[
        bool,
        Option(
            Topic.MODELS,
            values.parse_switch,
            "on|off",
            "whether HTTP and gRPC clients may load and unload models, and any client may set a "
            "model's parameters (default: off)",
        ),
    ] = False

    data_dir: Annotated[
        str | None,
        Option(
            Topic.QUEUES,
            values.parse_folder,
            "FOLDER",
            "where durable queues are kept; it is made if missing (default: no durable queues)",
        ),
    ] = None

    root: Annotated[
        Mapping[str, roots.DeclaredRoot],
        Option(
            Topic.FILES,
            roots.parse_roots,
            "NAME=PATH|URL",
            "a folder or URL that clients may read and write, as NAME/FILE (default: none)",
            repeatable=True,
        ),
    ] = field(default_factory=dict)

    read_root: Annotated[
        Mapping[str, roots.DeclaredRoot],
        Option(
            Topic.FILES,
            roots.parse_roots,
            "NAME=PATH|URL",
            "a folder or URL that clients may only read (default: none)",
            repeatable=True,
        ),
    ] = field(default_factory=dict)

    file_cache_bytes: Annotated[
        int,
        Option(
            Topic.FILES,
            values.parse_size,
            "SIZE",
            "the most memory for blocks of remote files; 0 keeps none (default: 256MiB)",
        ),
    ] = 2**28

    file_block_bytes: Annotated[
        int,
        Option(
            Topic.FILES,
            values.size_between(2**10, 2**30),
            "SIZE",
            "how much of a remote file is fetched and kept as one block (default: 4MiB)",
        ),
    ] = 2**22

    file_staleness: Annotated[
        float,
        Option(
            Topic.FILES,
            values.parse_time,
            "TIME",
            "how long a remote file is taken to be unchanged without asking (default: 5s)",
        ),
    ] = 5.0

    max_file_threads: Annotated[
        int,
        Option(
            Topic.FILES,
            values.parse_count,
            "COUNT",
            "file operations that run at once in each root (default: 16)",
        ),
    ] = 16

    name: Annotated[
        str | None,
        Option(
            Topic.CLUSTER,
            values.parse_worker_name,
            "NAME",
            "this daemon's name in a cluster; with no --join, it is the leader",
        ),
    ] = None

    join: Annotated[
        tuple[Address, ...],
        Option(Topic.CLUSTER, values.parse_listen, "ADDRESS", "the leader's address"),
    ] = ()

    advertise: Annotated[
        Address | None,
        Option(
            Topic.CLUSTER,
            values.parse_one_address,
            "ADDRESS",
            "where the others reach this daemon; port 0 is its own (default: from --listen)",
        ),
    ] = None

    join_timeout: Annotated[
        float,
        Option(
            Topic.CLUSTER,
            values.time_from(0.05),
            "TIME",
            "how long to try for the first join, before giving up and stopping (default: 60s)",
        ),
    ] = 60.0

    keep_alive: Annotated[
        float,
        Option(
            Topic.CLUSTER,
            values.time_from(0.05),
            "TIME",
            "how long another daemon may be silent before it counts as lost (default: 10s)",
        ),
    ] = 10.0

    tls_ca: Annotated[
        str | None,
        _file("the authorities of other daemons' certificates (default: tls_client_ca)"),
    ] = None

    cpu_devices: Annotated[
        int,
        Option(
            Topic.DEVICES,
            values.count_up_to(256),
            "COUNT",
            "how many CPU devices each back end offers (default: 1)",
        ),
    ] = 1

    placement: Annotated[
        str,
        Option(
            Topic.DEVICES,
            values.one_of(PLACEMENTS),
            "POLICY",
            f"for an input on another device than its op: {', '.join(PLACEMENTS)} "
            "(default: silent)",
        ),
    ] = "silent"

    jit: Annotated[
        bool,
        Option(
            Topic.FUNCTIONS,
            values.parse_switch,
            "on|off",
            "whether to compile functions with XLA, unless one says otherwise (default: off)",
        ),
    ] = False

    optimizer: Annotated[
        Mapping[str, str],
        Option(
            Topic.FUNCTIONS,
            values.parse_optimizers,
            "NAME=on|off|default",
            "switch a pass over functions' graphs, unless a function says otherwise",
            repeatable=True,
        ),
    ] = field(default_factory=dict)

    plugin: Annotated[
        tuple[str, ...],
        Option(
            Topic.FUNCTIONS,
            values.parse_plugins,
            "NAME",
            "an installed op or optimizer to load, by the name of its entry point (default: none)",
            repeatable=True,
        ),
    ] = ()

    log_level: Annotated[
        str,
        Option(
            Topic.RUNNING,
            values.parse_log_level,
            "LEVEL",
            f"{', '.join(values.LOG_LEVELS)} (default: INFO)",
        ),
    ] = "INFO"
    """A level name that `logging` accepts."""

    log_format: Annotated[
        str,
        Option(
            Topic.RUNNING,
            values.one_of(values.LOG_FORMATS),
            "text|json",
            "the form of each line of the log (default: text)",
        ),
    ] = "text"

    grace: Annotated[
        float,
        Option(
            Topic.RUNNING,
            values.parse_time,
            "TIME",
            "how long work in flight may go on after a signal to stop (default: 25s)",
        ),
    ] = 25.0

    config_file: str | None = field(default=None, compare=False, repr=False)
    """Not a setting, but the file that some came from."""

    origins: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """Not a setting, but where each was given: for errors that only the running daemon finds."""


_HINTS = get_type_hints(Settings, include_extras=True)
OPTIONS: Mapping[str, Option] = {
    name: hint.__metadata__[0]
    for topic in Topic
    for name, hint in _HINTS.items()
    if name not in ("origins", "config_file") and hint.__metadata__[0].topic is topic
}

SECRETS = ("auth", "inference_auth")
"""Each has a twin, such as auth_file, whose file's text becomes its value."""
