"""The custom devices that plugins offer. One is imported when its name is first used."""

from execsvc.devices import DeviceInfo
from execsvc.errors import InvalidArgumentError
from execsvc.plugins import CustomDevice, DevicePlugin
from execsvc.plugins.loading import DEVICES_GROUP, MISHAPS, PluginError, describe, installed, load
from execsvc_client.core.link import Link
from execsvc_client.core.streams.placement import BUILT_IN_BACKENDS, CustomName
from execsvc_client.devices.host import Host


def listed(incarnation: int) -> list[DeviceInfo]:
    kinds = sorted(set(installed(DEVICES_GROUP)) - set(BUILT_IN_BACKENDS))
    return [DeviceInfo(f"{kind}:0", "custom", 0, incarnation, kind) for kind in kinds]


def find(name: str, link: Link) -> CustomName | None:
    if (host := (link.custom_devices or {}).get(name)) is not None:
        return host.name
    kind, _, index = name.partition(":")
    if kind not in installed(DEVICES_GROUP) or not (index.isascii() and index.isdigit()):
        return None
    try:
        host = Host(link, name, _open(kind, name))
    except PluginError as error:
        raise InvalidArgumentError(f"the device {name!r:.60} cannot be used: {error}") from None
    assert link.custom_devices is not None
    return link.custom_devices.setdefault(name, host).name


def _open(kind: str, name: str) -> CustomDevice[object]:
    plugin = load(DEVICES_GROUP, kind, DevicePlugin)
    try:
        device: object = plugin.open(name)
    except MISHAPS as error:
        raise PluginError(f"opening it raised {describe(error)}") from None
    if not isinstance(device, CustomDevice):
        raise PluginError(f"its plugin opened {device!r:.60}, which is no CustomDevice")
    return device
