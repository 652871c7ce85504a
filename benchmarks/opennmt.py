"""Tuned OpenNMT-py, from raw text to translations."""

import json
import time

from harness import install_peer, measure_command

TUNED_SETTINGS = {
    "share_vocab": True, "transforms": ["sentencepiece"], "encoder_type": "brnn",
    "rnn_type": "LSTM", "layers": 1, "word_vec_size": 256, "hidden_size": 256,
    "global_attention": "general", "input_feed": 0, "share_embeddings": True,
    "share_decoder_embeddings": True, "dropout": [0.1], "label_smoothing": 0.1, "optim": "adam",
    "learning_rate": 0.004, "adam_beta2": 0.98, "max_grad_norm": 1, "learning_rate_decay": 0.5,
    "batch_type": "tokens", "batch_size": 800, "normalization": "tokens", "bucket_size": 29000,
    "num_workers": 0,
}  # fmt: skip
TOKENIZER_SCRIPT = """
import sys, sentencepiece
sentencepiece.SentencePieceTrainer.train(
    input=sys.argv[1:3], model_prefix=sys.argv[3], vocab_size=int(sys.argv[4]), model_type="bpe",
    character_coverage=1.0, minloglevel=2)
"""
TRUST_CHECKPOINTS = {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}


class OpenNMT:
    def __init__(self, work_directory, run_name):
        self.bin_directory = install_peer("opennmt", work_directory)
        self.directory = work_directory / f"opennmt-{run_name}"
        self.directory.mkdir(exist_ok=True)

    def write_config(self, settings):
        path, tokenizer_path = self.directory / "config.yaml", str(self.directory / "pieces.model")
        tokenizers = {"src_subword_model": tokenizer_path, "tgt_subword_model": tokenizer_path}
        path.write_text(json.dumps(settings | tokenizers))
        return path

    def train(self, source_path, target_path, step_count, vocab_size=4000, **overrides):
        """Return the seconds from raw text to the checkpoint. The schedule follows the steps."""
        start_time = time.time()
        script_arguments = source_path, target_path, self.directory / "pieces", vocab_size
        measure_command(self.bin_directory / "python", "-c", TOKENIZER_SCRIPT, *script_arguments)
        settings = {
            "data": {"corpus_1": {"path_src": str(source_path), "path_tgt": str(target_path)}},
            "save_data": str(self.directory / "data"),
            "src_vocab": str(self.directory / "vocab"),
            "save_model": str(self.directory / "model"),
            "overwrite": True,
            "seed": 1,
            "train_steps": step_count,
            "save_checkpoint_steps": step_count,
            "start_decay_steps": step_count * 3 // 5,
            "decay_steps": step_count // 6,
        }
        config_path = self.write_config(TUNED_SETTINGS | overrides | settings)
        measure_command(
            self.bin_directory / "onmt_build_vocab", "-config", config_path, "-n_sample", -1
        )
        self.log = measure_command(self.bin_directory / "onmt_train", "-config", config_path).log
        return self.get_checkpoint_path(step_count).stat().st_mtime - start_time

    def get_checkpoint_path(self, step_count):
        return self.directory / f"model_step_{step_count}.pt"

    def translate_file(self, step_count, source_path):
        """Return the measurement of the process, and its translations at beam 5."""
        output_path = self.directory / "output.txt"
        config_path = self.write_config(
            {
                "transforms": ["sentencepiece"],
                "model": str(self.get_checkpoint_path(step_count)),
                "src": str(source_path),
                "output": str(output_path),
                "beam_size": 5,
                "batch_size": 64,
                "report_time": True,
            }
        )
        command = self.bin_directory / "onmt_translate", "-config", config_path
        measurement = measure_command(*command, **TRUST_CHECKPOINTS)
        return measurement, output_path.read_text().removesuffix("\n").split("\n")
