"""Starts a deployment's instances, and replaces those that are lost."""

import logging

from execsvc.errors import Error, UnavailableError
from execsvc.serving.config import ModelConfig
from execsvc_server.models.deployment import Deployment
from execsvc_server.models.instance import Instance, Launch
from execsvc_server.models.probe import Warmth, probe, warm_up
from execsvc_server.models.statistics import Statistics
from execsvc_server.runtime.jobs import Steps, as_error, gather, sleep, spawn
from execsvc_server.runtime.scheduler import Scheduler

logger = logging.getLogger("execsvc")

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 30.0
_PAUSE_WORTH_WAITING_SECONDS = 1.0


def deployment_on(
    instance: Instance,
    name: str,
    version: int,
    config: ModelConfig,
    statistics: Statistics,
    scheduler: Scheduler,
) -> Steps[Deployment]:
    """Warm the instance up and learn from it how to batch. It does not serve yet."""
    signature = instance.signature.narrowed(config)
    warmth = (yield from warm_up(name, instance, signature)) if config.warmup else Warmth()
    batching = yield from probe(name, instance, signature, config, warmth.size)
    deployment = Deployment(name, version, config, signature, batching, statistics, scheduler)
    deployment.warmth = warmth
    return deployment


def deploy(
    launch: Launch,
    name: str,
    version: int,
    config: ModelConfig,
    statistics: Statistics,
    scheduler: Scheduler,
) -> Steps[Deployment]:
    """Return once every instance is warm and serving. Do not cancel this."""
    instances: list[Instance] = []

    def start() -> Steps[None]:
        instances.append((yield from launch()))

    try:
        yield from gather([start() for _ in range(config.instances)])
        deployment = yield from deployment_on(
            instances[0], name, version, config, statistics, scheduler
        )
        if config.warmup:
            signature = deployment.signature
            yield from gather([warm_up(name, each, signature) for each in instances[1:]])
    except Exception:
        for instance in instances:
            instance.close()
        raise
    for instance in instances:
        spawn(_supervise(deployment, launch, instance))
    return deployment


def _supervise(deployment: Deployment, launch: Launch, first: Instance) -> Steps[None]:
    instance: Instance | None = first
    del first
    pause, cause = 0.0, ""
    while True:
        if instance is not None:
            if (yield from deployment.serve_on(instance)):
                pause = 0.0
            cause, instance = instance.why_lost, None
        if deployment.retired and not deployment.has_requests:
            return
        logger.warning("model %r replaces an instance in %g s: %s", deployment.name, pause, cause)
        if pause > _PAUSE_WORTH_WAITING_SECONDS:
            deployment.declare_outage(_outage(deployment, cause))
        yield from sleep(deployment.scheduler, pause)
        pause = min(max(2 * pause, _FIRST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
        if deployment.retired and not deployment.has_requests:
            return
        deployment.statistics.restarts += 1
        try:
            instance = yield from _replacement(deployment, launch)
        except Exception as failure:
            cause = str(as_error(failure))
            deployment.declare_outage(_outage(deployment, cause))


def _replacement(deployment: Deployment, launch: Launch) -> Steps[Instance]:
    instance = yield from launch()
    try:
        if instance.signature.narrowed(deployment.config) != deployment.signature:
            raise UnavailableError("its file now has other inputs or outputs; load the model again")
        if deployment.config.warmup:
            yield from warm_up(deployment.name, instance, deployment.signature)
    except Exception:
        instance.close()
        raise
    return instance


def _outage(deployment: Deployment, cause: str) -> Error:
    return UnavailableError(f"model {deployment.name!r} has no working instance for now: {cause}")
