"""Nearest-neighbour search by the cosine of tf-idf vectors, over an inverted index.

tf = count / length        idf = log(1 + N / df)
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from heedful.jit import compile_kernel


class InvertedIndex(NamedTuple):
    """The postings of `terms[t]` are at `posting_offsets[t] : posting_offsets[t + 1]`."""

    terms: np.ndarray  # sorted
    posting_offsets: np.ndarray
    posting_documents: np.ndarray
    posting_weights: np.ndarray
    labels: np.ndarray  # [documents]; a search returns the nearest document of each label
    groups: np.ndarray  # [documents, 2]; a search excludes documents that share one with the query

    @classmethod
    def from_documents(
        cls, documents: Sequence[np.ndarray], labels: np.ndarray, groups: np.ndarray
    ) -> InvertedIndex:
        """A document is an array of terms, which are integers below 2^32."""
        rows, terms, counts = _count_terms(documents)
        unique_terms, term_indices, frequencies = np.unique(
            terms, return_inverse=True, return_counts=True
        )
        weights = _compute_tf_idf(rows, counts, frequencies[term_indices], len(documents))
        order, offsets = np.argsort(term_indices, kind="stable"), np.append(0, frequencies.cumsum())
        return cls(
            unique_terms, offsets, rows[order].astype(np.int32), weights[order], labels, groups
        )

    def is_consistent(self) -> bool:
        """Whether the arrays are safe for the search kernel, which checks no bounds."""
        document_count, posting_count = len(self.labels), len(self.posting_documents)
        offsets, documents = self.posting_offsets, self.posting_documents
        return bool(
            self.groups.shape == (document_count, 2)
            and self.posting_weights.shape == documents.shape == (posting_count,)
            and offsets.shape == (len(self.terms) + 1,)
            and offsets[0] == 0 < offsets[-1] == posting_count
            and np.diff(offsets).min() > 0
            and 0 <= documents.min() <= documents.max() < document_count
            and self.posting_weights.min() > 1e-12
        )

    def find_nearest(
        self, queries: Sequence[np.ndarray], groups: np.ndarray, count: int, max_postings: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return labels [queries, count], padded with -1, and their cosines.

        A query's terms are processed from the rarest, up to `max_postings` postings in total.
        """
        rows, terms, counts = _count_terms(queries)
        term_indices = self.terms.searchsorted(terms).clip(max=len(self.terms) - 1)
        is_indexed = self.terms[term_indices] == terms
        rows, term_indices, counts = rows[is_indexed], term_indices[is_indexed], counts[is_indexed]
        frequencies = np.diff(self.posting_offsets)[term_indices]
        weights = _compute_tf_idf(rows, counts, frequencies, len(self.labels))
        order = np.argsort(rows << 32 | frequencies, kind="stable")
        query_offsets = rows.searchsorted(np.arange(len(queries) + 1))
        best_labels = np.full((len(queries), count), -1)
        best_cosines = np.zeros((len(queries), count), np.float32)
        _search_index(
            *self[1:], query_offsets, term_indices[order], weights[order], groups, max_postings,
            best_labels, best_cosines,
            np.zeros(len(self.labels), np.float32), np.zeros(len(self.labels) + 1, np.int32),
        )  # fmt: skip
        return best_labels, best_cosines


def _count_terms(documents: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows, terms and counts of the sparse document-term matrix."""
    rows = np.repeat(np.arange(len(documents)), [len(document) for document in documents])
    keys, counts = np.unique(rows << 32 | np.concatenate(documents), return_counts=True)
    return keys >> 32, keys & 0xFFFFFFFF, counts


def _compute_tf_idf(
    rows: np.ndarray, counts: np.ndarray, document_frequencies: np.ndarray, document_count: int
) -> np.ndarray:
    """Return the weights of a sparse matrix whose rows have unit norm."""
    weights = counts * np.log1p(document_count / document_frequencies)
    return (weights / np.sqrt(np.bincount(rows, weights**2))[rows]).astype(np.float32)


@compile_kernel
def _search_index(
    posting_offsets: np.ndarray, posting_documents: np.ndarray, posting_weights: np.ndarray,
    labels: np.ndarray, groups: np.ndarray,
    query_offsets: np.ndarray, query_terms: np.ndarray, query_weights: np.ndarray,
    query_groups: np.ndarray, max_postings: int,
    best_labels: np.ndarray, best_cosines: np.ndarray,
    accumulators: np.ndarray, candidates: np.ndarray,
) -> None:  # fmt: skip
    last_rank = best_labels.shape[1] - 1
    for query in range(len(best_labels)):
        candidate_count, remaining_postings = 0, max_postings
        for entry in range(query_offsets[query], query_offsets[query + 1]):
            start, query_weight = posting_offsets[query_terms[entry]], query_weights[entry]
            end = min(posting_offsets[query_terms[entry] + 1], start + remaining_postings)
            remaining_postings -= end - start
            for posting in range(start, end):
                document = posting_documents[posting]
                candidates[candidate_count] = document
                candidate_count += accumulators[document] == 0
                accumulators[document] += query_weight * posting_weights[posting]
        for document in candidates[:candidate_count]:
            cosine, accumulators[document] = accumulators[document], 0
            if (
                cosine <= best_cosines[query, last_rank]
                or groups[document, 0] == query_groups[query, 0]
                or groups[document, 1] == query_groups[query, 1]
            ):
                continue
            # Replace the entry with the same label, or else the last one, by insertion sort.
            rank = 0
            while rank < last_rank and best_labels[query, rank] != labels[document]:
                rank += 1
            if cosine > best_cosines[query, rank]:
                while rank and best_cosines[query, rank - 1] < cosine:
                    best_labels[query, rank] = best_labels[query, rank - 1]
                    best_cosines[query, rank] = best_cosines[query, rank - 1]
                    rank -= 1
                best_labels[query, rank], best_cosines[query, rank] = labels[document], cosine
