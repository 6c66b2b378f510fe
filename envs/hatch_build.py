"""Put the workflow into the wheel, as fundusflow/bundle. An editable install uses the checkout."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_BUNDLED = ("Snakefile", "config", "envs/fundusflow.yaml", "profiles", "workflow")


class BundleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            for name in _BUNDLED:
                build_data["force_include"][str(Path(self.root, name))] = (
                    f"fundusflow/bundle/{name}"
                )
