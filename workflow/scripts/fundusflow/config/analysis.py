"""Select the settings that a study's statistics depend on."""

from fundusflow.config.models import Models
from fundusflow.config.papers import load_paper
from fundusflow.config.study import Study
from fundusflow.evaluation.settings import AnalysisSettings


def build_analysis_settings(study: Study, models: Models) -> AnalysisSettings:
    """Return the settings of the rule `statistics` for `study`, whose models are `models`."""
    networks = [name for name, model in models.fitted.items() if not model.classifier]
    return AnalysisSettings(
        dataset="+".join(sorted(study.dataset)),
        target=study.target,
        ranking=study.ranking,
        analysis_unit=study.analysis_unit,
        prevalence=study.prevalence,
        reference=study.reference,
        subgroups=study.subgroups,
        readers=study.readers,
        hybrids=dict(sorted(models.hybrids.items())),
        networks=tuple(sorted(networks)),
        preprocess=study.preprocess,
        paper=load_paper(study),
        bundled_backbones=models.bundled_by_model,
    )
