"""Fine-tuning Hugging Face models. These are tiny and random, so Transformers is the reference."""

import io
import json

import pytest
import sentencepiece
import torch
import transformers

import heedful
from heedful.text.subwords import FIRST_LEARNED_TOKEN_ID

BART_SIZES = {
    "d_model": 16, "encoder_layers": 1, "decoder_layers": 2, "encoder_attention_heads": 2,
    "decoder_attention_heads": 2, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "init_std": 0.3,
    "scale_embedding": True,
}  # fmt: skip


def create_model(family, directory, parallel_text):
    """Return a random model, its tokenizer, and the prefix that a source needs."""
    model_file = io.BytesIO()
    lines = [*parallel_text[0][:200], *parallel_text[1][:200], "translate English to French: X 9"]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model_file, vocab_size=120,
        character_coverage=1.0, minloglevel=2,
    )  # fmt: skip
    processor = sentencepiece.SentencePieceProcessor(model_proto=model_file.getvalue())
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *processor.id_to_piece(list(range(3, 120)))]
    spm_path, vocab_path = str(directory / "pieces.spm"), str(directory / "pieces.json")
    (directory / "pieces.spm").write_bytes(model_file.getvalue())
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    (directory / "pieces.json").write_text(json.dumps(vocabulary))
    if family == "t5":
        scored = [(piece, -1.0) for piece in ["<pad>", "</s>", "<unk>", *pieces[4:]]]
        tokenizer = transformers.T5Tokenizer(vocab=scored, extra_ids=0)
        config = transformers.T5Config(
            vocab_size=128,
            d_model=16,
            d_kv=8,
            d_ff=16,
            num_layers=2,
            num_heads=2,
            decoder_start_token_id=0,
        )
        return (
            transformers.T5ForConditionalGeneration(config),
            tokenizer,
            "translate English to French: ",
        )
    special_ids = {"pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2}
    if family == "marian":
        tokenizer = transformers.MarianTokenizer(spm_path, spm_path, vocab_path)
        config = transformers.MarianConfig(vocab_size=len(pieces), **BART_SIZES, **special_ids)
        return transformers.MarianMTModel(config), tokenizer, ""
    if family == "m2m":
        tokenizer = transformers.M2M100Tokenizer(vocab_path, spm_path, src_lang="en", tgt_lang="fr")
    else:
        tokenizer = transformers.NllbTokenizer(
            vocab=vocabulary, merges=[], src_lang="eng_Latn", tgt_lang="fra_Latn"
        )
    config = transformers.M2M100Config(vocab_size=len(pieces) + 220, **BART_SIZES, **special_ids)
    return transformers.M2M100ForConditionalGeneration(config), tokenizer, ""


@pytest.mark.parametrize("family", ["marian", "m2m", "nllb", "t5"])
def test_a_pretrained_model_is_fine_tuned(family, parallel_text, write_file, tmp_path):
    torch.manual_seed(0)
    reference, tokenizer, prefix = create_model(family, tmp_path, parallel_text)
    for part in (reference.eval(), tokenizer):
        part.save_pretrained(tmp_path / "base")
    paths = write_file("a.en", parallel_text[0][:60]), write_file("a.fr", parallel_text[1][:60])
    options = {"init": tmp_path / "base", "out": tmp_path / "model"}
    untuned = heedful.train("translate", *paths, steps=1, learning_rate=1e-12, **options)

    source, target = "The cat finds a ball.", "Le chat trouve un ballon."
    inputs = tokenizer(prefix + source, text_target=target, return_tensors="pt")
    [pipeline] = untuned.pipelines.values()
    network, labels = pipeline.translator.backend.network, inputs["labels"][0]
    source_ids, target_ids = (
        torch.tensor([[*language.tokenizer.encode_batch([text])[0], 0]])
        for language, text in (
            (pipeline.translator.source, source),
            (pipeline.translator.target, target),
        )
    )
    state = network.encode(source_ids, torch.ones_like(source_ids, dtype=torch.bool))
    logits = network.compute_logits(network.decode(target_ids.roll(1, 1), state).features)[0]
    expected = reference(**inputs).logits[0, -len(logits) :].detach()
    columns = labels[-len(logits) : -1]
    assert logits[:, FIRST_LEARNED_TOKEN_ID + columns].numpy() == pytest.approx(
        expected[:, columns].numpy(), abs=1e-4
    )
    for step, token_id in enumerate(target_ids.roll(1, 1).T):
        log_probs, state = network.step(token_id, state)
        state = network.reorder_state(state, torch.tensor([0]))
        assert log_probs[0, 0].item() == pytest.approx(
            logits[step].log_softmax(0)[0].item(), abs=1e-4
        )

    tuned = heedful.train("translate", *paths, steps=12, resume=True, learning_rate=0.03, **options)
    assert tuned.score(source, target).score > untuned.score(source, target).score
    result = tuned("The %s", beam=1)
    assert result.output.count("%s") == 1 and result.attention.weights.sum() > 0
    assert tuned(parallel_text[0][0]).output == parallel_text[1][0]


def test_an_unsuitable_model_is_refused(parallel_files, encoder_directories, tmp_path):
    with pytest.raises(heedful.HeedfulError, match="is a bert model"):
        heedful.train("translate", *parallel_files, init=encoder_directories[0], out=tmp_path / "m")
