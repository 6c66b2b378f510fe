"""List a study's models from its settings: what each is made of, and what it is called."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fundusflow import builtin
from fundusflow.common.errors import UserError, format_unknown_name
from fundusflow.common.files import compute_sha256
from fundusflow.config.study import Study
from fundusflow.fitting.settings import Classifier
from fundusflow.fuzzy.rulebook import DEFAULT_FILE, parse_rulebook
from fundusflow.images.settings import Preprocess
from fundusflow.networks.settings import Backbone
from fundusflow.scoring.baselines import BASELINES
from fundusflow.tables.grids import decode_text


class BackboneInput(NamedTuple):
    """A backbone, and the preprocessing of the images that it receives."""

    backbone: Backbone
    preprocess: Preprocess


@dataclass(frozen=True)
class Model:
    """The parts of one model: frozen backbones, a trained network and a classifier."""

    frozen: list[BackboneInput] = field(default_factory=list)
    classifier: Classifier | None = None
    """None for a network that is trained with its own head."""
    trained: BackboneInput | None = None
    network: str | None = None
    """The name of the model that trains it."""
    is_balanced: bool = False

    @property
    def inputs(self) -> list[BackboneInput]:
        """The trained network, if any, followed by the frozen backbones."""
        return [self.trained, *self.frozen] if self.trained else list(self.frozen)


@dataclass
class Models:
    """All models of a study, by the names that they have in the results."""

    fitted: dict[str, Model] = field(default_factory=dict)
    backbones: dict[str, BackboneInput] = field(default_factory=dict)
    """The frozen backbones, by name."""
    hybrids: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The names of each hybrid's backbone and classifier."""
    ensembles: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    """The method and the members of each ensemble."""

    @property
    def bundled_by_model(self) -> dict[str, tuple[str, ...]]:
        """The backbones with recorded training photographs, for each model or ensemble with any.

        The records describe the bundled weights, so they do not apply to a user's own `weights`.
        """
        names_by_model: dict[str, set[str]] = {}
        for name, model in self.fitted.items():
            backbones = [backbone for backbone, _ in model.inputs]
            names_by_model[name] = {
                backbone.name for backbone in backbones if backbone.bundled and not backbone.weights
            }
        if builtin.NAME in self.fitted:
            names_by_model[builtin.NAME].add(builtin.NAME)  # Its head has records of its own.
        for name, (_, members) in self.ensembles.items():
            names_by_model[name] = set().union(*(names_by_model[member] for member in members))
        return {
            model: tuple(sorted(names)) for model, names in sorted(names_by_model.items()) if names
        }

    @property
    def bundled_with_records(self) -> list[str]:
        """The names of all the backbones in `bundled_by_model`."""
        return sorted({name for names in self.bundled_by_model.values() for name in names})

    @property
    def detector(self) -> BackboneInput | None:
        """The first frozen backbone that locates lesions in the crop, for the report's outlines."""
        for model in self.fitted.values():
            for backbone, preprocess in model.frozen:
                locates_lesions = backbone.bundled and backbone.bundled.get_lesion_logits
                if locates_lesions and preprocess != "none":
                    return BackboneInput(backbone, preprocess)
        return None


def list_models(study: Study) -> Models:
    """Return the study's models. A `UserError` starts with the key path within the study."""
    models = Models()
    heads = [_resolve_classifier(study, "classifiers", head) for head in study.classifiers]
    for preprocess in study.preprocess:
        suffix = f"@{preprocess}" if len(study.preprocess) > 1 else ""
        _add_grader(models, study, preprocess, suffix)
        _add_hybrids(models, study, heads, preprocess, suffix)
        _add_trained_networks(models, study, preprocess, suffix)
    _add_baselines(models, study)
    _add_ensembles(models, study)
    _check_names(models, study)
    return models


def _build_input(backbone: Backbone, default_preprocess: Preprocess) -> BackboneInput:
    return BackboneInput(backbone, backbone.preprocess or default_preprocess)


def _add_grader(models: Models, study: Study, preprocess: Preprocess, suffix: str) -> None:
    if not study.grader:
        return
    inputs = [_build_input(backbone, preprocess) for backbone in study.grader.backbones]
    head = _resolve_classifier(study, "grader.classifier", study.grader.classifier)
    models.fitted[f"grader{suffix}"] = Model(frozen=inputs, classifier=head)
    for frozen_input in inputs:
        models.backbones[frozen_input.backbone.title + suffix] = frozen_input


def _add_hybrids(
    models: Models, study: Study, heads: list[Classifier], preprocess: Preprocess, suffix: str
) -> None:
    for backbone in study.backbones:
        frozen_input = _build_input(backbone, preprocess)
        models.backbones[backbone.title + suffix] = frozen_input
        for head in heads:
            name = f"{backbone.title}+{head.title}{suffix}"
            models.fitted[name] = Model(frozen=[frozen_input], classifier=head, is_balanced=True)
            models.hybrids[name] = (backbone.title + suffix, head.title)


def _add_trained_networks(
    models: Models, study: Study, preprocess: Preprocess, suffix: str
) -> None:
    """Add each network of `finetune`, join the first to the grader, and add the fuzzy heads."""
    for backbone in study.finetune:
        name = f"{backbone.title}+finetune{suffix}"
        trained_input = _build_input(backbone, preprocess)
        models.fitted[name] = Model(trained=trained_input, network=name)
        if study.grader and study.grader.finetuned and backbone is study.finetune[0]:
            grader = models.fitted[f"grader{suffix}"]
            models.fitted[f"grader{suffix}"] = replace(grader, trained=trained_input, network=name)
        if backbone.title in study.fuzzy.networks:
            head = _resolve_classifier(study, "fuzzy", Classifier(name="fuzzy"))
            fuzzy_model = Model(classifier=head, trained=trained_input, network=name)
            models.fitted[f"{backbone.title}+finetune+fuzzy{suffix}"] = fuzzy_model


def _resolve_classifier(study: Study, key: str, head: Classifier) -> Classifier:
    """Return `head`, with the study's `fuzzy` settings as parameters if it is a fuzzy system."""
    if head.name == builtin.CLASSIFIER_KIND:
        raise UserError(f"{key}: {head.name} cannot be fitted. Use `baselines: [{builtin.NAME}]`.")
    if not head.spec.is_fuzzy_system:
        return head
    path = (study.fuzzy.rules or DEFAULT_FILE).expanduser()
    if head.params or head.tune:
        raise UserError(f"{key}: set the fuzzy system under the study's `fuzzy` key.")
    if study.target.column:
        raise UserError(f"{key}: fuzzy rules give DR grades, so they take no `target.column`.")
    if key == "fuzzy" and not study.training.validation:
        raise UserError("training.validation: a fuzzy system on a network needs it above 0.")
    if not path.is_file():
        raise UserError(f"fuzzy.rules: {path} does not exist. Correct the path.")
    rule_text = decode_text(path.read_bytes(), str(path))
    rules = parse_rulebook(rule_text, f"fuzzy.rules: {path}").to_yaml()
    params = {"rules": rules, "tune": study.fuzzy.tune, "learn_rules": study.fuzzy.learn_rules}
    return head.model_copy(update={"params": params})


def _add_baselines(models: Models, study: Study) -> None:
    for backbone in study.baseline_backbones:
        assert backbone.preprocess is not None
        # The checksum makes other rows, in a later release, a different fit.
        params = {"rows_sha256": compute_sha256(builtin.HEAD_ROWS)}
        classifier = Classifier(name=builtin.CLASSIFIER_KIND, params=params)
        frozen = [BackboneInput(backbone, backbone.preprocess)]
        models.fitted[builtin.NAME] = Model(frozen=frozen, classifier=classifier)


def _add_ensembles(models: Models, study: Study) -> None:
    default_members = [
        name
        for name, model in models.fitted.items()
        if model.inputs[0].backbone.has_weights
        and name != builtin.NAME
        and not (model.classifier and model.classifier.spec.is_fuzzy_system)
    ]
    for name, ensemble in study.ensembles.items():
        for member in ensemble.members:
            if member not in models.fitted:
                message = format_unknown_name("model", member, models.fitted)
                raise UserError(f"ensembles.{name}: {message}")
        members = sorted(set(ensemble.members or default_members))
        if len(members) > 1:
            models.ensembles[name] = (ensemble.method, members)
        elif ensemble.members:
            raise UserError(f"ensembles.{name}: an ensemble needs two members or more.")


def _check_names(models: Models, study: Study) -> None:
    names = [*models.fitted, *BASELINES]
    for key, added in (("ensembles", list(models.ensembles)), ("imported", list(study.imported))):
        for name in added:
            if name in names:
                raise UserError(f"{key}.{name}: another model has that name. Choose a new one.")
            names.append(name)
    if study.reference not in (None, *names):
        raise UserError(f"reference: {format_unknown_name('model', study.reference, names)}")
    if study.leakage_audit not in (True, False, *models.fitted):
        message = format_unknown_name("model", study.leakage_audit, models.fitted)
        raise UserError(f"leakage_audit: {message}")
    titles = [backbone.title for backbone in study.finetune]
    # The recipe's own CNN may be left out of `finetune` without further edits.
    for name in study.fuzzy.networks:
        if name not in (*titles, "fuzzy_cnn"):
            message = format_unknown_name("`finetune` network", name, titles)
            raise UserError(f"fuzzy.networks: {message}")
