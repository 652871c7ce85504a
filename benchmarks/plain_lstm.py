"""The baseline of language.py: an `nn.LSTM` language model with tied embeddings.

    python plain_lstm.py DATA_DIRECTORY SECONDS HIDDEN_SIZE DROPOUT LEARNING_RATE

Prints the validation and the test perplexity. SECONDS covers start-up and training.
"""

import time

START_TIME = time.monotonic()

import math  # noqa: E402
import sys  # noqa: E402
from pathlib import Path  # noqa: E402

import torch  # noqa: E402
from torch import nn  # noqa: E402

from heedful.models.devices import has_native_bf16  # noqa: E402

BATCH_SIZE, WINDOW_LENGTH = 24, 32
USE_BF16 = has_native_bf16(torch.device("cpu"))


class TiedLstm(nn.Module):
    def __init__(self, token_counts, hidden_size, dropout):
        super().__init__()
        self.embedding = nn.Embedding(len(token_counts), hidden_size)
        self.dropout = nn.Dropout(dropout)
        self.lstm = nn.LSTM(hidden_size, hidden_size)
        self.output = nn.Linear(hidden_size, len(token_counts))
        self.output.weight = nn.init.uniform_(self.embedding.weight, -0.1, 0.1)
        self.output.bias.data = (token_counts / token_counts.sum()).log()

    def forward(self, token_ids, state):
        """Return the summed loss of `token_ids` [length + 1, batch], and the detached state."""
        with torch.autocast("cpu", torch.bfloat16, enabled=USE_BF16):
            states, state = self.lstm(self.dropout(self.embedding(token_ids[:-1])), state)
            logits = self.output(self.dropout(states)).flatten(0, 1)
        loss = -logits.log_softmax(-1).gather(1, token_ids[1:].reshape(-1, 1)).float().sum()
        return loss, [tensor.detach() for tensor in state]


def split_into_windows(token_ids, batch_size, length):
    streams = token_ids[: len(token_ids) // batch_size * batch_size].view(batch_size, -1).T
    return [streams[start : start + length + 1] for start in range(0, len(streams) - 1, length)]


@torch.no_grad()
def compute_perplexity(model, token_ids):
    total_loss, state = 0.0, None
    for window in split_into_windows(token_ids, 1, 1024):
        loss, state = model.eval()(window, state)
        total_loss += loss.item()
    return math.exp(total_loss / (len(token_ids) - 1))


def read_token_ids(path, vocabulary):
    words = path.read_text().replace("\n", " </s> ").split()
    return torch.tensor([vocabulary.setdefault(word, len(vocabulary)) for word in words])


def main(data_directory, seconds, hidden_size, dropout, learning_rate):
    vocabulary = {}
    training_ids, *evaluation_sets = (
        read_token_ids(Path(data_directory, f"ptb.{split}.txt"), vocabulary)
        for split in ("train", "valid", "test")
    )
    torch.manual_seed(1)
    model = TiedLstm(training_ids.bincount(), int(hidden_size), float(dropout))
    optimizer = torch.optim.AdamW(
        model.parameters(), betas=(0.9, 0.98), weight_decay=0.1, fused=True
    )
    batches, state, step = split_into_windows(training_ids, BATCH_SIZE, WINDOW_LENGTH), None, 0
    while (remaining_fraction := 1 - (time.monotonic() - START_TIME) / float(seconds)) > 0:
        lr_factor = min(remaining_fraction / 0.7, (step + 1) / 40, 1)
        optimizer.param_groups[0]["lr"] = float(learning_rate) * lr_factor
        loss, state = model(batches[step % len(batches)], state)
        (loss / (BATCH_SIZE * WINDOW_LENGTH)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        step += 1
    print(*(compute_perplexity(model, token_ids) for token_ids in evaluation_sets))


if __name__ == "__main__":
    main(*sys.argv[1:])
