"""The script that a careful researcher would write, as the baseline."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np


def crop_and_filter(data, size):
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
    foreground = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) > 7
    rows = np.flatnonzero(foreground.any(axis=1))
    columns = np.flatnonzero(foreground.any(axis=0))
    image = image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    image = cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
    return cv2.addWeighted(image, 4, cv2.GaussianBlur(image, (0, 0), size / 60), -4, 128)


def load_model(architecture):
    import timm

    return timm.create_model(architecture, pretrained=True).eval()


def extract_features(paths, models):
    import torch

    with ThreadPoolExecutor(2) as pool:
        images = list(pool.map(lambda path: crop_and_filter(path.read_bytes(), 224), paths))
    batches = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).contiguous().split(32)

    @torch.inference_mode()
    def run_model(model):
        mean, std = (
            torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std")
        )
        maps = (model.forward_features((batch / 255 - mean) / std) for batch in batches)
        return torch.cat([values.mean((2, 3)) for values in maps]).numpy()

    return [run_model(model) for model in models]


def compute_aucs(features, truth, folds):
    """Return each backbone's AUC under each default classifier, as a mean over the folds."""
    from sklearn.model_selection import PredefinedSplit, cross_val_score
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.neural_network import MLPClassifier
    from sklearn.svm import SVC
    from sklearn.tree import DecisionTreeClassifier

    warnings.filterwarnings("ignore", "Stochastic Optimizer")
    return [
        cross_val_score(kind(), matrix, truth, cv=PredefinedSplit(folds), scoring="roc_auc").mean()
        for matrix in features
        for kind in (SVC, MLPClassifier, KNeighborsClassifier, DecisionTreeClassifier)
    ]
