"""Language modelling: text generation, surprisal and sentence vectors."""
