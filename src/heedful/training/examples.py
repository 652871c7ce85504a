"""A training module over a list of examples in memory."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from heedful.training.batching import Lengths, iter_shuffled_batches
from heedful.training.module import Loss, TrainingModule


class IndexBatch(NamedTuple):
    indices: Tensor
    item_count: int


class ExampleTrainingModule[ExampleT](TrainingModule[IndexBatch]):
    """Shuffled batches whose lengths add up to `optimizer_config.batch_size`.

    A subclass calls `set_examples` in its constructor.
    """

    def set_examples(
        self, examples: Sequence[ExampleT], seed: int, lengths: Lengths | None = None
    ) -> None:
        """Without `lengths`, the batch size counts examples."""
        self.examples, self.seed = examples, seed
        self.lengths = np.ones(len(examples), int) if lengths is None else np.asarray(lengths)

    @abstractmethod
    def compute_example_loss(self, examples: list[ExampleT]) -> Tensor:
        """Return the sum of the losses of `examples`."""

    def iter_batches(self, start_step: int) -> Iterator[IndexBatch]:
        batch_size = self.optimizer_config.batch_size
        for indices, _ in iter_shuffled_batches(self.lengths, batch_size, self.seed, start_step):
            yield IndexBatch(torch.from_numpy(indices), len(indices))

    def compute_loss(self, batch: IndexBatch) -> Loss:
        examples = [self.examples[index] for index in batch.indices.tolist()]
        return Loss(self.compute_example_loss(examples))
