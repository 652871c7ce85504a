"""Feature weights, as `benchmarks/sentences.py fit` prints them for Text+Berg's `dev` files."""

LEXICAL_WEIGHTS = {
    "gap_opening": -2.13,
    "endings_differ": -1.41,
    "gap": -1.08,
    "gap_has_no_ending": 0.74,
    "gap_has_no_words": 1.16,
    "gap_is_short": 1.17,
    "length_deviation": -2.49,
    "lexicon": 1.82,
    "lexicon_by_length": -0.66,
    "lexicon_coverage": 0.56,
    "match": 1.33,
    "merged_after_clause": 0.66,
    "merged_before_lowercase": 0.02,
    "merged_on_both_sides": -0.13,
    "merged_sentences": -1.6,
    "one_ending_is_missing": -0.03,
    "token_count": 1.12,
}
ENCODER_WEIGHTS = {
    "gap_opening": -1.42,
    "endings_differ": -1.24,
    "gap": -0.58,
    "gap_has_no_ending": 0.73,
    "gap_has_no_words": 1.13,
    "gap_is_short": 0.61,
    "length_deviation": -2.11,
    "lexicon": 1.11,
    "lexicon_by_length": -0.75,
    "lexicon_coverage": 0.57,
    "match": 1.1,
    "merged_after_clause": 0.88,
    "merged_before_lowercase": 0.21,
    "merged_on_both_sides": -0.21,
    "merged_sentences": -1.64,
    "one_ending_is_missing": -0.01,
    "sentence_similarity": 1.84,
    "sentence_similarity_by_size": 1.02,
    "token_count": 0.74,
}
# Those files mark no paragraphs, so these weights are not fitted.
PARAGRAPH_WEIGHTS = {"one_paragraph_ends": -1.5, "merged_paragraphs": -1.5}
