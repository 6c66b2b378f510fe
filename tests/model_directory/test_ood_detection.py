import numpy as np
import pytest

from fundusflow.model_directory.ood_detection import Appearance, fit_ood_detector


@pytest.mark.parametrize("patient_count", [6, 20, 100])
def test_most_new_patients_are_in_distribution_for_any_training_size(patient_count):
    generator = np.random.default_rng(0)
    is_unfamiliar = []
    may_clear = []
    for _ in range(5):
        vectors = generator.normal(size=(patient_count + 100, 1, 10))
        vectors = vectors + generator.normal(0, 0.3, (1, 4, 10))
        training = [Appearance(row, False, row) for row in vectors[:patient_count].reshape(-1, 10)]
        detector = fit_ood_detector(training.__getitem__, np.arange(patient_count).repeat(4))
        for vector in vectors[patient_count:, 0]:
            appearance = Appearance(vector, is_greyscale=False)
            is_unfamiliar.append(detector.compute_distance(appearance) > detector.limit)
            may_clear.append(detector.allows_clearing(appearance))
    assert np.mean(is_unfamiliar) < 0.05
    assert np.mean(may_clear) > 0.85


@pytest.mark.parametrize("is_training_greyscale", [False, True])
def test_only_a_greyscale_detector_allows_greyscale(is_training_greyscale):
    vectors = np.random.default_rng(0).normal(size=(40, 5))
    training = [Appearance(row, is_training_greyscale, row) for row in vectors]
    detector = fit_ood_detector(training.__getitem__, np.arange(40))
    assert detector.allows_clearing(Appearance(vectors[0], True)) == is_training_greyscale
