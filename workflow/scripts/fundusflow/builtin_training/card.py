"""The model card of `builtin`."""

import pandas as pd

from fundusflow.builtin_training.left_out import (
    MAX_SEVERE_CLEARED_SHARE,
    THRESHOLD_AIM,
    allows_clearing_unfamiliar,
)
from fundusflow.builtin_training.photographs import DATASET_TITLES

_TEMPLATE = """\
# builtin

This model predicts the five grades of diabetic retinopathy from one colour fundus photograph. It
is research software, not a medical device.

It measures microaneurysms, haemorrhages, and hard and soft exudates with fundusflow's lesion
detector, in fp32 precision, and turns those measures into a grade. The score is the expected
grade, from 0 to 4. The model refers from a score of {threshold:.3f}, which aims for {aim}
for grade 2 or more. The calibration and this threshold come from predictions for cameras that
were left out of the fit in turn.

## Results on cameras that it had not seen

Each row tests a head, a calibration and a threshold that were fitted on the other two datasets.
Each photograph counts once. The last column counts by the threshold alone, before the checks of
quality and of the camera.

| Left-out dataset | Photographs | Referable AUC | QWK | Sensitivity | Specificity | Severe or \
proliferative below the threshold |
|---|---|---|---|---|---|---|
{table}

The detector learnt from other photographs of IDRiD's camera, so that camera is new to the head
only. Results on DeepDRiD and IDRiD guided the design of the detector, and this table chose the
kind of head, so its figures are optimistic.

## On your camera

{clearing}

It can clear photographs that look like those of the three datasets, and it then misses some
disease, as the table shows. It never clears a greyscale photograph. `fundusflow adapt builtin` fits
it to your camera on 60 to 100 graded photographs.

## Known failures

- It does not look for new vessels, fibrosis or laser scars, so it can miss proliferative or
  treated disease that shows few other lesions.
- It can take reflections, glare and the sheen of a young retina for lesions.
- Referral carries over to another camera better than the grade does.
- It does not assess macular oedema, glaucoma or any other disease.

## Data and terms

The head was fitted on {image_count:,} photographs, which the datasets' own clinicians graded.
Repeated files count once. Photographs whose copies have different grades were left out, and so
were those that the detector was trained on.

- DeepDRiD: Liu et al., Patterns, 2022, doi:10.1016/j.patter.2022.100512. CC BY-SA 4.0.
- IDRiD: Porwal et al., Data 3(3):25, 2018, doi:10.3390/data3030025. CC BY 4.0.
- Paraguay: Castillo Benítez et al., Data in Brief 36:107068, 2021, doi:10.5281/zenodo.4647952.
  CC BY 4.0.

This model's weights are CC BY-SA 4.0, because of DeepDRiD. The licence of the code is unchanged.
"""
_MAY_CLEAR = """\
On every left-out camera, at most {share:.0%} of the severe or proliferative photographs fell below
the threshold. The model may therefore clear photographs from an unfamiliar camera."""
_MAY_NOT_CLEAR = """\
On at least one left-out camera, more than {share:.0%} of the severe or proliferative photographs
fell below the threshold. On an unfamiliar camera the model therefore gives a score and a grade,
and refers, but clears nobody."""


def format_builtin_card(metrics: pd.DataFrame, threshold: float) -> str:
    """Return the card, given the result of `measure_left_out_cameras`."""
    lines = []
    for title, row in zip(DATASET_TITLES.values(), metrics.to_dict("records"), strict=True):
        lines.append(
            f"| {title} | {row['image_count']:,} | {row['auc']:.3f} | {row['qwk']:.2f}"
            f" | {row['sensitivity']:.2f} | {row['specificity']:.2f}"
            f" | {row['severe_cleared_count']} of {row['severe_count']} |"
        )
    clearing = _MAY_CLEAR if allows_clearing_unfamiliar(metrics) else _MAY_NOT_CLEAR
    return _TEMPLATE.format(
        threshold=threshold,
        aim=THRESHOLD_AIM.describe(),
        table="\n".join(lines),
        clearing=clearing.format(share=MAX_SEVERE_CLEARED_SHARE),
        image_count=metrics["image_count"].sum(),
    )
