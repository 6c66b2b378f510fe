"""The general figures that a recipe can set beside its paper's."""

from collections.abc import Iterator

from fundusflow.fuzzy.rulebook import parse_rulebook
from fundusflow.report import curves, networks, photographs, phrases, theme
from fundusflow.report.page import Block, Gallery
from fundusflow.report.replication_item import ItemContext
from fundusflow.report.replication_tables import describe_first_fold

_GALLERY_SIZE = 10


def build_curve(context: ItemContext) -> Iterator[Block]:
    """Yield one metric of a network by epoch."""
    model = context.select_model(networks.list_networks(context.results))
    if model is None:
        yield context.explain_absence("this study trained no network")
        return
    yield networks.plot_curves(
        context.results.histories,
        panels={model: (model, context.item.metric)},
        name=context.file_name,
        subject=context.format_caption(),
    )


def build_confusion_matrices(context: ItemContext) -> Iterator[Block]:
    """Yield the confusion matrix of each of the paper's models that the study ran."""
    results, test_set = context.results, context.results.own_set
    tested_models = set(test_set.select("confusion")["model"])
    models = [
        name for name in results.tables["replication"]["model"].unique() if name in tested_models
    ]
    if not models:
        yield context.explain_absence("this study ran none of the paper's models")
        return
    panels = {
        f"{context.file_name}-{number}": curves.plot_confusion_matrix(test_set, model)
        for number, model in enumerate(models, start=1)
    }
    explanation = (
        f"They count this study's {test_set.units} {phrases.describe_scope(results, test_set)}."
        " The shade is the share of the row."
    )
    yield theme.finish_figure(panels, context.format_caption(explanation))


def build_gallery(context: ItemContext) -> Iterator[Block]:
    """Yield test images with their true and predicted classes. They are not chosen by result."""
    results = context.results
    model = context.select_model(results.fitted)
    sources = {source.name: source for source in results.sources if source.show_images}
    images = results.cohort.loc[results.cohort["dataset"].isin(sources)]
    if model is None or images.empty:
        yield context.explain_absence("the dataset does not set show_images")
        return
    rows = results.select_rows(model).drop_duplicates("image_id")
    rows = rows.merge(images[["image_id", "sha256", "dataset"]]).sort_values("sha256")
    rows["index_in_class"] = rows.groupby("truth").cumcount()
    rows = rows.sort_values(["index_in_class", "truth"]).head(_GALLERY_SIZE)
    classes, pictures = results.target.classes, []
    for row in rows.to_dict("records"):
        outcome = "Right" if row["predicted"] == row["truth"] else "Wrong"
        words = f"{outcome}: {classes[row['truth']]}, called {classes[int(row['predicted'])]}"
        pictures.append(
            (
                photographs.encode_thumbnail(sources[row["dataset"]].crop_reader, row["sha256"]),
                words,
            )
        )
    credit_lines = "".join(sorted({sources[name].credit_line for name in set(rows["dataset"])}))
    explanation = (
        f"These are predictions of {model} on the study's own test data. The images take the"
        " classes in turn, and are not chosen by the result."
    )
    yield Gallery(context.format_caption(explanation) + credit_lines, pictures, width=160)


def build_memberships(context: ItemContext) -> Iterator[Block]:
    """Yield a fuzzy system's membership functions before and after tuning."""
    model = context.select_model(list(context.paper.initial_rules))
    if model is None:
        yield context.explain_absence("this study has no fuzzy system")
        return
    rule_texts = {"before": context.paper.initial_rules[model]}
    if context.results.study.fuzzy.tune:
        rule_texts["after"] = context.results.fits[model]["0"]["rules"]
    panels = {
        f"{context.file_name}-{moment}": networks.plot_memberships(
            parse_rulebook(text), title_suffix=f", {moment} tuning"
        )
        for moment, text in rule_texts.items()
    }
    explanation = (
        f"These are the sets of {model}{describe_first_fold(context)}. The height is the degree to"
        " which a value belongs to a set."
    )
    yield theme.finish_figure(panels, context.format_caption(explanation))
