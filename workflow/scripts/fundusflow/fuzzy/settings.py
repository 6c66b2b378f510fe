"""The settings of a study's fuzzy systems."""

from pathlib import Path
from typing import Annotated

from fundusflow.common.settings import OneOrMore, Settings


class Fuzzy(Settings):
    """The `fuzzy` key of a study."""

    rules: Path | None = None
    """A rule file, to replace our default one."""
    tune: bool = True
    """Tune the memberships on the training part."""
    learn_rules: bool = False
    """Replace the file's rules with ones learnt from the training part."""
    networks: Annotated[tuple[str, ...], OneOrMore] = ()
    """The networks under `finetune` whose feature vectors also feed a fuzzy system. For frozen
    backbones, list `fuzzy` under `classifiers`."""
