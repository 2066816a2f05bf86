"""Lets skillrc find the levels of installed packages. Other Hydra programs are left alone."""

from pathlib import Path

from hydra.core.config_search_path import ConfigSearchPath
from hydra.plugins.search_path_plugin import SearchPathPlugin


class InstalledLevels(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        mains = [it.path for it in search_path.get_path() if it.provider == "main"]
        if any(Path(it, "hydra/sweeper/study.yaml").is_file() for it in mains):
            from skillrc.config.conf import installed_levels

            for package, folder in installed_levels():
                search_path.append(package, f"file://{folder}")
