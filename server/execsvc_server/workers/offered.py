"""Models that clients serve: each process is one instance, and the name goes with the last."""

import weakref

from execsvc.errors import AlreadyExistsError, Error, InvalidArgumentError, UnavailableError
from execsvc.serving.config import ModelConfig
from execsvc_server.models.deployment import Deployment
from execsvc_server.models.model import Model
from execsvc_server.models.probe import warm_up
from execsvc_server.models.supervision import deployment_on
from execsvc_server.models.table import ModelTable
from execsvc_server.runtime.jobs import Steps, as_error
from execsvc_server.runtime.scheduler import Scheduler
from execsvc_server.workers.remote import RemoteInstance

_VERSION = 1

_offers: weakref.WeakKeyDictionary[Model, int] = weakref.WeakKeyDictionary()


def serve_offer(
    table: ModelTable, name: str, instance: RemoteInstance, config: ModelConfig, clock: Scheduler
) -> Steps[None]:
    """Until the instance is lost, which is also how its process hears of any error."""
    try:
        model = _model_for(table, name, config)
    except Error as error:
        instance.lose(error)
        return
    _offers[model] = _offers.get(model, 0) + 1
    # At once, so that the process can offer the name anew with its very next message.
    instance.lost.listen(lambda: _leave(table, model, instance.why_lost))
    try:
        deployment = yield from _join(model, instance, config, clock)
        yield from deployment.serve_on(instance)
    except Exception as failure:
        instance.lose(as_error(failure))
    else:
        if model.error is not None:  # The rest of its last batch may have gone back to wait.
            deployment.declare_outage(model.error)


def _model_for(table: ModelTable, name: str, config: ModelConfig) -> Model:
    if config.instances != 1:
        raise InvalidArgumentError(
            f"instances is {config.instances}, but a call of serve is one instance; "
            "serve the same name from several processes"
        )
    model = table.by_name.get(name) or table.declare(name, None)
    if model.source is not None:
        raise AlreadyExistsError(f"model {name!r} is the operator's; serve under another name")
    return model


def _join(
    model: Model, instance: RemoteInstance, config: ModelConfig, clock: Scheduler
) -> Steps[Deployment]:
    if model.versions:
        deployment = model.versions[_VERSION]
        _check_alike(deployment, instance, config)
        if config.warmup:
            yield from warm_up(model.name, instance, deployment.signature)
        return deployment
    statistics = model.statistics[_VERSION]
    deployment = yield from deployment_on(instance, model.name, _VERSION, config, statistics, clock)
    if model.versions:  # Another process was quicker.
        _check_alike(model.versions[_VERSION], instance, config)
    else:
        model.install({_VERSION: deployment})
    return model.versions[_VERSION]


def _check_alike(deployment: Deployment, instance: RemoteInstance, config: ModelConfig) -> None:
    served = f"model {deployment.name!r} is already served by another process"
    theirs, ours = deployment.config.as_plain(), config.as_plain()
    if key := next((key for key in ours if _differ(ours[key], theirs[key])), None):
        raise AlreadyExistsError(f"{served}, with {key}={theirs[key]!r} and not {ours[key]!r}")
    if instance.signature.narrowed(config) != deployment.signature:
        raise AlreadyExistsError(f"{served}, with other inputs, outputs or methods")


def _differ(ours: object, theirs: object) -> bool:
    return ours != theirs and repr(ours) != repr(theirs)  # NaN is a pad value like any other.


def _leave(table: ModelTable, model: Model, cause: str) -> None:
    _offers[model] -= 1
    if _offers[model]:
        return
    model.error = UnavailableError(f"model {model.name!r} is no longer served: {cause}")
    del table.by_name[model.name]
    deployments = list(model.versions.values())
    model.install({})
    for deployment in deployments:
        deployment.declare_outage(model.error)
