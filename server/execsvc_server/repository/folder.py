"""One model's folder, as the source of its files and configuration."""

import functools
import os
from collections.abc import Mapping

from execsvc.errors import InvalidArgumentError, NotFoundError
from execsvc.serving.config import ModelConfig, plain_overrides
from execsvc_server.models.instance import Instance, Launch
from execsvc_server.models.origins import Origin
from execsvc_server.models.sources import Plan, refuse_triton_python
from execsvc_server.repository.layout import MODEL_FILES, Snapshot, model_file, snapshot_of
from execsvc_server.repository.pbtxt import read_pbtxt
from execsvc_server.repository.reshaping import Reshapes, launch_reshaped
from execsvc_server.repository.triton_config import Translation
from execsvc_server.runtime.jobs import Steps, in_thread
from execsvc_server.runtime.scheduler import Workers
from execsvc_server.settings.config_file import line_of, parse_toml, read_text, refusal


class FolderSource:
    def __init__(self, name: str, path: str) -> None:
        self.name = name
        self.path = path
        self.masks: Mapping[int, object] = {}
        """For the next read only: the stamp that a version shall seem to have, or None for none."""
        self._reshapes = Reshapes()

    def read(self) -> Plan:
        masks, self.masks = self.masks, {}
        try:
            snapshot = snapshot_of(self.path)
        except OSError as error:
            raise NotFoundError(f"cannot read {self.path}: {error.strerror}") from None
        found = self._configuration(snapshot)
        found.warnings += snapshot.misplaced
        self._reshapes = found.reshapes
        filenames, files, stamps = found.filenames or MODEL_FILES, {}, {}
        for version, stamp in sorted(snapshot.versions.items()):
            folder = os.path.join(self.path, str(version))
            if (file := model_file(folder, filenames)) is None:
                found.warnings.append(f"{folder} is skipped: it has no {' or '.join(filenames)}")
            elif (shown := masks.get(version, (stamp, file, found.reshapes))) is not None:
                files[version], stamps[version] = file, shown
        if not files:
            raise NotFoundError(
                f"{self.path} has no version: it needs a folder such as 1 that holds "
                + " or ".join(filenames)
            )
        return Plan(found.config, files, stamps, found.warnings)

    def _configuration(self, snapshot: Snapshot) -> Translation:
        paths = [path for path, *_ in snapshot.config]
        if not paths:
            return Translation()
        if len(paths) > 1:
            raise InvalidArgumentError(
                f"{self.path} has both config.pbtxt and config.toml; remove one of them"
            )
        [path] = paths
        found = read_pbtxt(path, self.name) if path.endswith(".pbtxt") else _read_toml(path)
        try:
            ModelConfig.checked(found.config)
        except InvalidArgumentError as error:
            raise refusal(path, None, str(error)) from None
        return found


class ModelFolder(FolderSource):
    """Also launches its versions, with the reshapes that it last read."""

    def __init__(self, name: str, path: str, origin: Origin, workers: Workers) -> None:
        super().__init__(name, path)
        self._origin = origin
        self._launcher = origin.launcher
        self._workers = workers

    def read(self) -> Plan:
        self._origin.refresh()
        return super().read()

    def launcher(self, name: str, version: int, path: str, config: ModelConfig) -> Launch:
        if reshapes := self._reshapes:
            inner = reshapes.inner_config(config)
            plain = self._launcher(name, version, path, inner)
            launch: Launch = functools.partial(launch_reshaped, plain, reshapes, inner)
        else:
            launch = self._launcher(name, version, path, config)

        def checked_launch() -> Steps[Instance]:
            yield from in_thread(self._workers, lambda: refuse_triton_python(path))
            return (yield from launch())

        return checked_launch


def _read_toml(path: str) -> Translation:
    text = read_text(path)
    config = parse_toml(text, path, example="max_batch_size = 32")
    for key, value in config.items():
        try:
            plain_overrides({key: value})
        except InvalidArgumentError as error:
            raise refusal(path, line_of(text, [key]), str(error)) from None
    found = Translation(config)
    for key, value in config.get("parameters", {}).items():
        if key not in config and _is_setting(key, value):
            found.warnings.append(
                f"{path}: {key} is under [parameters], which only the model reads; "
                "as a setting, it goes above the first table"
            )
    return found


def _is_setting(key: str, value: object) -> bool:
    try:
        plain_overrides({key: value})
    except InvalidArgumentError:
        return False
    return True
