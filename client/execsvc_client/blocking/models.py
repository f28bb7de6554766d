"""Models."""

from typing import Any

import numpy as np

from execsvc_client.blocking.driver import run
from execsvc_client.core.limits import Limits
from execsvc_client.core.models import BaseModel
from execsvc_client.core.tokens import BaseToken


class Model(BaseModel):
    """A reference to a model that the operator named. It pickles, and survives a fork."""

    def infer(
        self,
        inputs: dict[str, Any],
        priority: int | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> dict[str, np.ndarray[Any, Any]]:
        """Run the model. Of the requests that wait, the lowest `priority` goes first."""
        return dict(run(self._model.infer(inputs, priority, Limits(timeout, cancel))))

    def stats(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> dict[str, Any]:
        return dict(run(self._model.stats(Limits(timeout, cancel))))
