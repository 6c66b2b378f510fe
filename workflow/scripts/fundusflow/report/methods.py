"""The methods, written from what ran: a section of the report, methods.md and references.bib."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fundusflow import __version__
from fundusflow.config.study import Study
from fundusflow.evaluation.resampling import RESAMPLE_COUNT
from fundusflow.fitting.settings import Classifier
from fundusflow.images.shard_archives import read_crop_records
from fundusflow.jobs.job_records import collect_lineage
from fundusflow.model_directory.markdown import escape_markdown
from fundusflow.networks.settings import PIXELS, Backbone
from fundusflow.report import held_out, phrases
from fundusflow.report.page import Block, Link, Text
from fundusflow.report.references import find_references
from fundusflow.report.results import Results
from fundusflow.scoring.wording import format_metric_name
from fundusflow.tables.csv_files import read_table

_PREPROCESS_DESCRIPTIONS = {
    "graham": (
        "cropped to the retina, resized and filtered by Graham's method (sigma 1/30 of the radius)"
    ),
    "even": "cropped to the retina, resized and brought to one lighting, colour and contrast",
    "crop": "cropped to the retina and resized",
    "median": "cropped to the retina, resized and median-filtered",
    "none": "resized without cropping",
}
_TEST_DESCRIPTIONS = {
    "corrected": "Nadeau and Bengio's correction",
    "blocks": "folds as blocks",
    "oneway": "the classic one-way test",
}
_BALANCE_DESCRIPTIONS = {
    "none": "classes as they came",
    "oversample": "smaller classes oversampled",
}
_MARKDOWN_HEADER = """\
---
bibliography: references.bib
---

<!-- Written by fundusflow from what ran. Add what only you know: recruitment, cameras, graders and
ethics. The report's checklist lists those items. Check each reference before you submit. -->

# Methods
"""


@dataclass(frozen=True)
class Sentence:
    """A sentence that ends with a full stop, and the topics of the references that it cites."""

    text: str
    topics: tuple[str, ...] = ()


Paragraphs = dict[str, list[Sentence]]
"""Sentences by heading."""


def compose_methods(results: Results) -> Paragraphs:
    """Return the paragraphs that describe what the study did."""
    return {
        "Data": [*_describe_data(results), *_describe_preprocessing(results)],
        "Study design": [*_describe_split(results), *_describe_final_tests(results)],
        "Models": [*_describe_models(results), *_describe_fitting(results)],
        "Statistical analysis": [*_describe_metrics(results), *_describe_comparisons(results)],
        "Software": list(_describe_software(results)),
    }


def build_methods(paragraphs: Paragraphs) -> Iterator[Block]:
    """Yield the report's section."""
    for sentences in paragraphs.values():
        yield Text(" ".join(sentence.text for sentence in sentences))
    yield Text("The same text, with citations, is in", "aside", Link("methods.md", "methods.md"))


def write_manuscript_files(paragraphs: Paragraphs, methods: Path, references: Path) -> None:
    """Write Markdown with Pandoc citations to `methods`, and their entries to `references`."""
    parts, topics = [_MARKDOWN_HEADER], []
    for heading, sentences in paragraphs.items():
        parts.append(f"## {heading}\n\n" + "\n".join(map(_format_markdown, sentences)) + "\n")
        topics += [topic for sentence in sentences for topic in sentence.topics]
    methods.write_text("\n".join(parts), "utf-8")
    references.write_text("\n".join(entry.bibtex for entry in find_references(topics)), "utf-8")


def _format_markdown(sentence: Sentence) -> str:
    # Pandoc would read the @ in `MODEL@PREPROCESS` as a citation.
    text = escape_markdown(sentence.text).replace("@", r"\@")
    citations = "; ".join(f"@{entry.key}" for entry in find_references(sentence.topics))
    return f"{text.removesuffix('.')} [{citations}]." if citations else text


def _list_backbones(study: Study) -> list[Backbone]:
    grader_backbones = study.grader.backbones if study.grader else ()
    return [*study.backbones, *study.finetune, *grader_backbones, *study.baseline_backbones]


def _list_formats(results: Results, datasets: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(source.format for source in results.sources if source.name in datasets)


def _describe_data(results: Results) -> Iterator[Sentence]:
    study, images, target = results.study, results.own_images, results.target
    patients = images["patient"]
    origin = " and ".join(study.dataset)
    if (patients != "").all():
        origin = f"{patients.nunique():,} patients in {origin}"
    yield Sentence(
        f"We predicted {target.title} from {len(images):,} fundus photographs of {origin}.",
        _list_formats(results, study.dataset),
    )
    if target.column:
        classes = zip(target.classes, target.values, strict=True)
        described = ", ".join(f"{name} ({', '.join(values)})" for name, values in classes)
        yield Sentence(f"The classes, with their values in that column, were {described}.")
    else:
        first_grade = target.class_of_grade.index(target.first_referred)
        yield Sentence(
            f"On the five-point scale from 0 to 4, grades of {first_grade} or more counted as"
            f" {target.disease}."
        )
    removed_count = 0
    for source in results.sources:
        if source.name in study.dataset:
            removed_count += len(read_table(source.excluded))
            removed_count += len(results.use.select_dropped(source.name))
    if removed_count:
        yield Sentence(
            f"We left out a further {removed_count:,}, for the reasons given in the flow diagram."
        )


def _describe_preprocessing(results: Results) -> Iterator[Sentence]:
    study, images = results.study, results.own_images
    filtered_count = 0
    for source in results.sources:
        crops = read_crop_records(source.crops)
        checksums = images.loc[images["dataset"] == source.name, "sha256"]
        filtered_count += checksums.isin(crops["sha256"][crops["is_filtered"]].astype(str)).sum()
    names = dict.fromkeys(
        backbone.preprocess or preprocess
        for preprocess in study.preprocess
        for backbone in _list_backbones(study)
    )
    if filtered_count < len(images):
        descriptions = ", or ".join(_PREPROCESS_DESCRIPTIONS[name] for name in names)
        yield Sentence(f"Photographs were {descriptions}.", tuple(names))
    if filtered_count:
        yield Sentence(f"{filtered_count:,} came already filtered, and were only resized.")


def _describe_split(results: Results) -> Iterator[Sentence]:
    split, has_patient = results.study.split, results.own_images["patient"] != ""
    if split.test_fraction:
        yield Sentence(
            f"Before any fitting, we held out another {held_out.count_held_out_images(results):,}"
            f" photographs as a test set: about {split.test_fraction:.0%} of the"
            f" {phrases.describe_groups(results)}, chosen by a hash of their identifiers."
        )
    is_random = split.folds or split.holdout
    stratification = f", stratified by class (seed {split.seed})" if is_random else ""
    yield Sentence(f"We tested by {phrases.describe_design(results)}{stratification}.")
    subject = "No photograph or its duplicate"
    if has_patient.any():
        patient = "patient" if has_patient.all() else "known patient"
        subject = f"No {patient}, and no photograph or its duplicate,"
    yield Sentence(f"{subject} was in both training and test data.")
    if not has_patient.all():
        yield Sentence(
            f"{(~has_patient).sum():,} images had no patient id, so one person's photographs may"
            " have been on both sides."
        )


def _describe_final_tests(results: Results) -> Iterator[Sentence]:
    study = results.study
    if results.find_set("official"):
        yield Sentence(
            "Models were then fitted on that whole split, and scored on the official test split."
        )
    if study.test_model:
        yield Sentence(
            f"The final {study.test_model} was scored on the held-out set, with its threshold"
            " unchanged. The number of different models that had been tested on that set, this one"
            f" included, was {held_out.count_tested_models(results):,}."
        )
    if study.external:
        overlap_count = sum(
            results.use.select_dropped(name)["reason"].str.startswith("duplicate").sum()
            for name in study.external
        )
        text = f"The final models were scored unchanged on {' and '.join(study.external)}"
        if overlap_count:
            text += f", without the images there that overlap our data ({overlap_count:,})"
        yield Sentence(f"{text}.", _list_formats(results, study.external))


def _describe_models(results: Results) -> Iterator[Sentence]:
    study = results.study
    if study.backbones:
        yield Sentence(
            f"Frozen features of {', '.join(backbone.title for backbone in study.backbones)} were"
            f" classified by {', '.join(map(_describe_classifier, study.classifiers))}, with"
            " default parameters unless stated."
        )
        training_rows = results.splits[results.splits["role"] == "train"]
        class_sizes = training_rows.groupby(["fold", "truth"]).size()
        is_imbalanced = class_sizes.groupby("fold").nunique().max() > 1
        if study.augment.views and study.augment.alters and is_imbalanced:
            yield Sentence(
                "For these classifiers, augmented training images filled up the smaller classes."
            )
    if study.grader:
        inputs = [
            f"{backbone.title} on {backbone.preprocess or ' or '.join(study.preprocess)} images"
            for backbone in study.grader.backbones
        ]
        if study.grader.finetuned:
            inputs.append(f"fine-tuned {study.finetune[0].title}")
        yield Sentence(
            f"The grader joined features of {' and '.join(inputs)}, under the head"
            f" {_describe_classifier(study.grader.classifier)}."
        )
    if study.baselines:
        yield Sentence(
            "The pretrained grader builtin was not fitted on these data: its head, calibration and"
            " threshold came from DeepDRiD, IDRiD and the Paraguay dataset.",
            ("deepdrid", "idrid", "paraguay"),
        )
    if study.finetune:
        yield Sentence(_describe_training(study))
    yield from _describe_weights(results)
    if "rules" in results.predictions:
        origin = "supplied" if study.fuzzy.rules else "fundusflow's default"
        yield Sentence(
            f"Mamdani systems used {'learnt' if study.fuzzy.learn_rules else origin} rules, with"
            f" {'tuned' if study.fuzzy.tune else 'fixed'} memberships.",
            ("mamdani",),
        )
    for name, ensemble in study.ensembles.items():
        if name in results.contenders:
            is_average = ensemble.method == "average"
            method = "averaged its members" if is_average else "took its members' vote"
            yield Sentence(f"The ensemble {name} {method}, with equal weights.")


def _describe_weights(results: Results) -> Iterator[Sentence]:
    """Yield the origin of each network's initial weights, from the records of the jobs."""
    score_files = [path for paths in results.files.scores.values() for path in paths]
    notes = [
        job["notes"] for job in collect_lineage(score_files).values() if "weights" in job["notes"]
    ]
    published = sorted({note["weights"] for note in notes if note["source"] == "timm"})
    if published:
        text = f"The pretrained weights were timm's {', '.join(published)}."
        yield Sentence(text, (*published, "timm"))
    for backbone in _list_backbones(results.study):
        if backbone.weights:
            yield Sentence(
                f"The weights of {backbone.title} came from the file {backbone.weights.name}, whose"
                " training data we did not check."
            )
    bundled_backbones = {
        backbone.name: backbone.bundled
        for backbone in _list_backbones(results.study)
        if backbone.bundled and not backbone.weights
    }
    for name, bundled in bundled_backbones.items():
        text = f"The backbone {name} was trained beforehand on {bundled.training_data}."
        yield Sentence(text, bundled.citation_topics)
    if len(results.tables["training_overlap"]):
        yield Sentence(
            "Test photographs of patients that such a model was trained on were excluded for all"
            " models. Where fewer than half of a test set would have remained, the models on that"
            " backbone were not evaluated on that set."
        )


def _describe_classifier(classifier: Classifier) -> str:
    parameters = [f"{name} {value}" for name, value in classifier.params.items()]
    for name, values in classifier.tune.items():
        parameters.append(f"{name} chosen among {', '.join(map(str, values))} by inner folds")
    return f"{classifier.name} ({'; '.join(parameters)})" if parameters else classifier.name


def _describe_training(study: Study) -> str:
    training = study.training
    settings = [
        training.optimizer,
        f"learning rate {training.learning_rate:g}",
        f"{training.schedule} schedule",
        f"batches of {training.batch_size}",
        f"{training.loss.replace('_', ' ')} loss",
        _BALANCE_DESCRIPTIONS.get(
            str(training.balance), f"{training.balance} images of each class an epoch"
        ),
        "with augmentation" if study.augment.alters else "no augmentation",
    ]
    if training.layer_decay < 1:
        settings.append(f"layer decay {training.layer_decay:g}")
    if training.average:
        settings.append("a moving average of the weights")
    if training.flips:
        settings.append("tested on the mean of four mirror images")
    epochs = f"up to {training.epochs}" if training.patience else str(training.epochs)
    text = (
        f"We trained {', '.join(network.title for network in study.finetune)} end to end for"
        f" {epochs} epochs ({', '.join(settings)})"
    )
    if training.validation:
        text += f", held out {training.validation:.0%} of each training part for validation,"
    return f"{text} and kept the {training.keep} epoch."


def _describe_fitting(results: Results) -> Iterator[Sentence]:
    study = results.study
    yield Sentence(f"Our models were fitted on training parts alone (seed {study.seed}).")
    single_models = [model for model in results.fitted if model not in study.ensembles]
    untuned_threshold = results.target.first_referred - 0.5
    untuned_models = [
        model
        for model in single_models
        if (results.get_thresholds(model) == untuned_threshold).all()
    ]
    if len(untuned_models) < len(single_models):
        yield Sentence(
            "Calibration and referral thresholds came from inner splits of the training images,"
            f" aiming for {study.threshold_aim.describe()}."
        )
    if untuned_models:
        yield Sentence(
            f"The threshold of {', '.join(untuned_models)} was not tuned, and lay between two"
            " classes."
        )
    if study.imported:
        yield Sentence(
            f"The predictions of {', '.join(study.imported)} were imported, and we could not check"
            " what they were trained on."
        )
    if fractions := sorted(set(study.learning_curve) - {1}):
        percentages = ", ".join(f"{fraction:.0%}" for fraction in fractions)
        yield Sentence(
            f"For a learning curve, our models were fitted again on {percentages} of the training"
            " data."
        )


def _describe_metrics(results: Results) -> Iterator[Sentence]:
    study = results.study
    scope = phrases.describe_scope(results, results.own_set)
    yield Sentence(f"Metrics counted {results.own_set.units}, {scope}.")
    if study.analysis_unit != "image":
        yield Sentence(
            "An eye took the mean of the predictions for its photographs, and their highest label."
        )
    if study.analysis_unit == "patient":
        yield Sentence("A patient took the label and the prediction of the worse eye.")
    yield Sentence(
        "The 95% confidence intervals were Clopper-Pearson intervals at an effective sample size,"
        f" with {phrases.describe_groups(results)} as clusters.",
        ("intervals",),
    )
    yield Sentence(
        "The variance of a proportion or a two-class AUC came from its influence function, and"
        f" that of other metrics from {RESAMPLE_COUNT:,} bootstrap resamples of those clusters.",
        ("delong",),
    )
    prevalence = "the prevalence in the test data"
    if study.prevalence:
        prevalence = f"a prevalence of {100 * study.prevalence:g}%"
    yield Sentence(
        f"Predictive values and decision curves assumed {prevalence}.", ("decision-curve",)
    )


def _describe_comparisons(results: Results) -> Iterator[Sentence]:
    study, ranking = results.study, results.study.ranking
    test = _TEST_DESCRIPTIONS[ranking.design] if results.fold_count > 1 else "a paired bootstrap"
    topics = ["scott-knott"]
    if results.fold_count > 1 and ranking.design == "corrected":
        topics.append("nadeau-bengio")
        if results.shape.repeats > 1:
            test += " and a paired bootstrap"
    yield Sentence(
        "Models and baselines were clustered by Scott-Knott on"
        f" {format_metric_name(ranking.metric)} ({test}, alpha {ranking.alpha:g}), and ranked"
        " within clusters by a Borda count of"
        f" {', '.join(map(format_metric_name, ranking.borda))}.",
        tuple(topics),
    )
    if study.reference:
        yield Sentence(
            f"Differences from {study.reference} were paired, with p adjusted by Holm's method.",
            ("holm",),
        )
    if len(results.contenders) > 1:
        yield Sentence(
            "Bootstrap bias correction estimated how much the selection flatters the winner.",
            ("selection-bias",),
        )
    if study.subgroups:
        columns = ", ".join(subgroup.column for subgroup in study.subgroups)
        yield Sentence(
            f"Subgroups by {columns} were compared by a chi-squared or Fisher's exact test on their"
            " effective sample sizes."
        )
    if study.readers:
        yield Sentence(
            f"The grades of {' and '.join(study.readers)} were compared with the reference standard"
            " and, in paired tests, with the best model."
        )
    yield Sentence(
        "To find confounders, we scored each column of the label table, and the size and look of"
        " the images, as a predictor of the label on the same split."
    )


def _describe_software(results: Results) -> Iterator[Sentence]:
    jobs = [job for model_jobs in results.jobs.values() for job in model_jobs]
    versions = {name: version for job in jobs for name, version in job["packages"].items()}
    libraries = ["scikit-learn"]
    if any(backbone.name != PIXELS for backbone in _list_backbones(results.study)):
        libraries += ["torch", "timm", "openvino"]
    libraries = [name for name in libraries if name in versions]
    packages = [f"fundusflow {__version__}", *(f"{name} {versions[name]}" for name in libraries)]
    yield Sentence(f"We used {', '.join(packages)}.", ("fundusflow", *libraries))
    recipe = results.study.recipe
    yield Sentence(f"Settings not stated here followed the recipe {recipe}.", (f"recipe-{recipe}",))
    notes = [job["notes"] for job in jobs if "device" in job["notes"]]
    if devices := sorted({f"{note['device']} ({note['precision']})" for note in notes}):
        yield Sentence(f"The computation ran on {', '.join(devices)}.")
    yield Sentence(
        "The study's config.yaml holds every setting, and provenance.json every checksum."
    )
    if results.shipped:
        state = "as it was tested" if results.fold_count == 1 else "fitted on all the training data"
        yield Sentence(f"Its model directory holds {results.shipped}, {state}.")
