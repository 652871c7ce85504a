"""The sliding-window baseline and the hierarchical attention CNN."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.attention.linear import Linear
from heedful.attention.pooling import top_pooling
from heedful.models.word_embeddings import WordBatch, WordEmbedding, apply_convolution, match_stems
from heedful.tasks.choose.batch import (
    ChoiceBatch,
    ChoiceOutput,
    create_sentence_mask,
    max_pool_sentences,
)


class SlidingWindowBaseline(nn.Module):
    """Richardson, Burges and Renshaw 2013, algorithm 1, over stems.

    A window as long as the set of the question's and the option's words slides over the passage.
    Each of those words in it counts log(1 + 1 / its count in the passage).
    """

    def forward(self, batch: ChoiceBatch) -> ChoiceOutput:
        passage = batch.passage
        option_mask = create_sentence_mask(batch.options).float()
        is_word = passage.shape_ids > 0  # punctuation has no width and no weight
        weights = (1 + 1 / match_stems(passage, passage).sum(2).clamp_min(1)).log() * is_word
        option_matches = option_mask @ match_stems(batch.options, passage).float()
        is_matched = option_matches + match_stems(batch.question, passage).sum(1, keepdim=True) > 0

        widths = _count_distinct_words(batch.question, batch.options, option_mask)[..., None]
        ends = is_word.cumsum(1)[:, None].expand(is_matched.shape)
        prefix_sums = functional.pad(option_mask.new_zeros(is_matched.shape), (1, 0))
        prefix_sums = prefix_sums.scatter_add(2, ends, is_matched * weights[:, None]).cumsum(2)
        starts = (ends - widths).clamp_min(0)
        scores, best_indices = (prefix_sums.gather(2, ends) - prefix_sums.gather(2, starts)).max(2)

        best_ends = ends.gather(2, best_indices[..., None])
        best_window = ((ends <= best_ends) & (ends > best_ends - widths)).float()
        return ChoiceOutput(scores, {"sentences": max_pool_sentences(best_window.mT, passage).mT})


def _count_distinct_words(question: WordBatch, options: WordBatch, option_mask: Tensor) -> Tensor:
    """Return [batch, options]: the size of the union of the question's and the option's stems."""
    is_same_option = options.sentence_indices[..., None] == options.sentence_indices[:, None]
    is_repeated = (match_stems(options, options) & is_same_option).tril(-1).any(2)
    is_repeated |= match_stems(options, question).any(2)
    option_counts = (option_mask * (~is_repeated & (options.shape_ids > 0))[:, None]).sum(2)
    is_first_occurrence = ~match_stems(question, question).tril(-1).any(2)
    question_counts = (is_first_occurrence & (question.shape_ids > 0)).sum(1, keepdim=True)
    return option_counts.long() + question_counts


class HierarchicalAttentionCnn(nn.Module):
    """HABCNN (Yin, Ebert and Schütze 2016, arXiv 1602.04341), without its question-type loss.

        sentence = max tanh(conv(words))        snippets = tanh(conv(sentences))
        v_s, v_t = the maximum of the 1 sentence and the 3 snippets nearest the query
        g = sigmoid(W v_s)        v = (1 - g) v_s + g v_t        score = cosine

    The variant `qp` compares the passage pooled by the question with the option, `qap` compares it
    with the passage pooled by the option, and `te` compares a statement with the passage pooled by
    that statement.
    """

    def __init__(
        self, vocab_size: int, frozen_size: int, hidden_size: int, dropout: float, variant: str
    ) -> None:
        super().__init__()
        self.variant = variant
        self.word_embedding = WordEmbedding(vocab_size, frozen_size, hidden_size, dropout)
        self.sentence_convolution = Linear(2 * hidden_size, hidden_size)
        self.snippet_convolution = Linear(2 * hidden_size, hidden_size)
        self.gate = Linear(hidden_size, hidden_size)
        with torch.no_grad():  # the initial network preserves the similarities of its inputs
            nn.init.orthogonal_(self.word_embedding.layer.weight, 0.5)
            identity = torch.eye(hidden_size)
            self.sentence_convolution.weight.copy_(torch.cat([0.3 * identity, identity], 1))
            self.snippet_convolution.weight.copy_(0.7 * identity.repeat(1, 2))

    def forward(self, batch: ChoiceBatch) -> ChoiceOutput:
        sentence_mask = create_sentence_mask(batch.passage).any(2)
        snippet_mask = functional.pad(sentence_mask, (1, 0), value=True)
        sentences = self._encode_sentences(batch.passage) * sentence_mask[..., None]
        snippets = apply_convolution(self.snippet_convolution, sentences, 1, 1).tanh()

        def pool_passage(query: tuple[Tensor, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
            sentence, sentence_weights = top_pooling(query[0], sentences, sentence_mask, 1)
            snippet, snippet_weights = top_pooling(query[1], snippets, snippet_mask, 3)
            return self._merge_levels(sentence, snippet), {
                "sentences": sentence_weights,
                "snippets": (snippet_weights[..., 1:] + snippet_weights[..., :-1]) / 2,
            }

        is_entailment = self.variant == "te"
        options = self._encode_query(batch.statements if is_entailment else batch.options)
        query = options if is_entailment else self._encode_query(batch.question)
        passage_vectors, weights = pool_passage(query)
        if self.variant == "qap":
            option_vectors, weights = pool_passage(options)
        else:
            option_vectors = self._merge_levels(*options)
        scores = functional.cosine_similarity(passage_vectors, option_vectors, dim=-1)
        return ChoiceOutput(
            scores, {map_name: rows.expand(*scores.shape, -1) for map_name, rows in weights.items()}
        )

    def _encode_sentences(self, words: WordBatch) -> Tensor:
        embeddings = self.word_embedding(words)
        continues_sentence = words.sentence_indices.roll(1, 1) == words.sentence_indices
        previous = functional.pad(embeddings, (0, 0, 1, 0))[:, :-1] * continues_sentence[..., None]
        bigrams = self.sentence_convolution(torch.cat([previous, embeddings], -1)).tanh()
        return max_pool_sentences(bigrams, words, -1)

    def _encode_query(self, words: WordBatch) -> tuple[Tensor, Tensor]:
        """Return the sentence and snippet vectors of each sentence, as a separate document."""
        sentences = self._encode_sentences(words)
        snippets = apply_convolution(
            self.snippet_convolution, sentences.flatten(0, 1)[:, None], 1, 1
        )
        return sentences, snippets.tanh().amax(1).view(sentences.shape)

    def _merge_levels(self, sentence: Tensor, snippet: Tensor) -> Tensor:
        return sentence.lerp(snippet, self.gate(sentence).sigmoid())
