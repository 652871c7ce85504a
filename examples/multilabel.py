"""Multi-label classification with the sparsemax loss, beside softmax and logistic regression.

    python examples/multilabel.py DIRECTORY...

Each directory contains one of Mulan's data sets, such as scene or emotions: NAME-train.arff,
NAME-test.arff, and NAME.xml, which lists the labels. As in Martins and Astudillo 2016, the model is
linear, and its L2 penalty and threshold are selected by cross-validation on the training file.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from heedful.attention import sparsemax, sparsemax_loss

L2_PENALTIES = [1e-4, 1e-3, 1e-2, 1e-1, 1.0]
FOLD_COUNT = 3


def normalize_labels(labels):
    return labels / labels.sum(1, keepdim=True)


def compute_logistic_loss(logits, labels):
    return functional.binary_cross_entropy_with_logits(logits, labels) * labels.shape[1]


# For each method: its loss, its decision rule, and candidates for the rule's hyperparameter.
METHODS = {
    "logistic": (
        compute_logistic_loss,
        lambda logits, threshold: logits.sigmoid() > threshold,
        np.linspace(0.1, 0.7, 7),
    ),
    "softmax": (
        lambda logits, labels: functional.cross_entropy(logits, normalize_labels(labels)),
        lambda logits, threshold: logits.softmax(1) > threshold,
        np.linspace(0.05, 0.5, 10),
    ),
    "sparsemax": (
        lambda logits, labels: sparsemax_loss(logits, normalize_labels(labels)),
        lambda logits, scale: sparsemax(scale * logits) > 0,
        np.linspace(1, 5, 9),
    ),
}


def read_split(directory, split):
    """Return the features and the labels, which are the last columns."""
    label_count = (directory / f"{directory.name}.xml").read_text().count("<label ")
    path = directory / f"{directory.name}-{split}.arff"
    rows = torch.tensor(np.loadtxt(path, delimiter=",", comments=("@", "%"))).float()
    return rows[:, :-label_count], rows[:, -label_count:]


def fit_linear_model(features, labels, compute_loss, l2_penalty):
    """Return a function from features to logits."""
    mean, std = features.mean(0), features.std(0)
    weight = torch.zeros(labels.shape[1], features.shape[1], requires_grad=True)
    bias = torch.zeros(labels.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weight, bias], max_iter=60, history_size=10, line_search_fn="strong_wolfe"
    )

    def compute_logits(inputs):
        return functional.linear((inputs - mean) / std, weight, bias)

    def compute_objective():
        optimizer.zero_grad()
        loss = compute_loss(compute_logits(features), labels)
        objective = loss + l2_penalty / 2 * weight.square().sum()
        objective.backward()
        return objective

    optimizer.step(compute_objective)
    return lambda inputs: compute_logits(inputs).detach()


def compute_f1(predictions, labels):
    """Return the micro and the macro F1, in percent."""
    true_positives, totals = (predictions * labels).sum(0), predictions.sum(0) + labels.sum(0)
    micro, macro = (
        true_positives.sum() / totals.sum(),
        (true_positives / totals.clamp_min(1)).mean(),
    )
    return 200 * micro.item(), 200 * macro.item()


def compare_methods(directory):
    features, labels = read_split(directory, "train")
    test_features, test_labels = read_split(directory, "test")
    fold_indices = torch.arange(len(labels)) % FOLD_COUNT
    for method, (compute_loss, predict_labels, hyperparameters) in METHODS.items():
        validation_logits = {penalty: torch.empty_like(labels) for penalty in L2_PENALTIES}
        for penalty, fold_index in product(L2_PENALTIES, range(FOLD_COUNT)):
            in_fold = fold_indices == fold_index
            model = fit_linear_model(features[~in_fold], labels[~in_fold], compute_loss, penalty)
            validation_logits[penalty][in_fold] = model(features[in_fold])
        scores = {
            (penalty, value): compute_f1(predict_labels(validation_logits[penalty], value), labels)
            for penalty, value in product(L2_PENALTIES, hyperparameters)
        }
        penalty, value = max(scores, key=scores.get)
        model = fit_linear_model(features, labels, compute_loss, penalty)
        micro, macro = compute_f1(predict_labels(model(test_features), value), test_labels)
        print(f"{directory.name:10} {method:10} micro F1 {micro:.1f}  macro F1 {macro:.1f}")


if __name__ == "__main__":
    for argument in sys.argv[1:] or sys.exit(__doc__):
        compare_methods(Path(argument).resolve())
