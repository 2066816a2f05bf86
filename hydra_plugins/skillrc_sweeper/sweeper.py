"""Turns a whole multirun into one study. Imports are late, to keep other Hydra programs quick."""

from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict


class StudySweeper(Sweeper):
    def __init__(
        self, params: dict[str, str] | None = None, further: Sequence[dict[str, str]] = ()
    ) -> None:
        self.params, self.further = params or {}, further

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._context, self._task, self._config = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> None:
        from skillrc.config.conf import unambiguous
        from skillrc.config.request import Request
        from skillrc.launchers.entry import study_listeners
        from skillrc.launchers.job import job_logs
        from skillrc.launchers.submit import run_study

        loader = self._context.config_loader
        design = Request(
            arguments,
            [self.params, *self.further],
            OverridesParser.create(loader).parse_overrides,
            lambda cell: unambiguous(loader.load_sweep_config(self._config, cell)),
        ).design()
        for listener in study_listeners:
            listener(design)
        # The launcher reads this as it is made, and only now is the study's name known.
        with open_dict(self._config):
            self._config.hydra.sweep.dir = str(job_logs(design))
        launcher = Plugins.instance().instantiate_launcher(self._context, self._task, self._config)
        # The launcher pickles its config, where a user's own YAML file may have put a key.
        with open_dict(self._config):
            for key in set(self._config) - {"hydra"}:
                del self._config[key]
        if code := run_study(design, launcher):
            raise SystemExit(code)
