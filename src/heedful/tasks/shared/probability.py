"""A prediction whose scores are probabilities."""

from heedful.tasks.shared.prediction import Prediction


class ProbabilityPrediction(Prediction):
    @property
    def score_description(self) -> str:
        return "The probability of the output, from 0 to 1."
