"""Hugging Face tokenizers, 0.x or 1.x, on one thread. Only 0.x can train a vocabulary."""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["RAYON_NUM_THREADS"] = "1"

import tokenizers  # noqa: E402

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
COMPILES = hasattr(tokenizers.Tokenizer, "compile")


def bert(model: Any, cased: bool) -> Any:
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer(lowercase=not cased)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    return tokenizer


def load(vocabulary: Path, cased: bool) -> Any:
    """BERT's tokenizer for a vocab.txt, with an empty cache."""
    read = tokenizers.models.WordPiece if COMPILES else tokenizers.models.WordPiece.from_file
    tokenizer = bert(read(str(vocabulary), unk_token="[UNK]", max_input_chars_per_word=100), cased)
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    if not COMPILES:
        return tokenizer
    tokenizers.set_max_threads(1)
    return tokenizer.compile()


def encode(tokenizer: Any, texts: list[str]) -> list[Any]:
    batch = tokenizer.encode_batch if COMPILES else tokenizer.encode_batch_fast
    return batch(texts, add_special_tokens=False)


def read_lines(path: Path) -> list[str]:
    return path.read_bytes().decode().removesuffix("\n").split("\n")


def median_seconds(prepare: Callable[[], Any], work: Callable[[Any], object], count: int) -> float:
    seconds = []
    for _ in range(count):
        subject = prepare()
        start = time.perf_counter()
        result = work(subject)
        seconds.append(time.perf_counter() - start)
        del result
    return statistics.median(seconds)


def time_encoding(options: argparse.Namespace) -> dict[str, object]:
    def fresh() -> Any:
        return load(options.vocab, options.cased)

    def time_batch(texts: list[str]) -> float:
        return median_seconds(fresh, lambda tokenizer: encode(tokenizer, texts), options.repeats)

    lines = read_lines(options.text)
    ids = [token for encoding in encode(fresh(), lines) for token in encoding.ids]
    pages = ["\n".join(lines[first : first + 200]) for first in range(0, len(lines), 200)]
    batch_seconds = time_batch(lines)
    return {
        "seconds": min(batch_seconds, time_batch(pages), time_batch(["\n".join(lines)])),
        "batch_seconds": batch_seconds,
        "checksum": sum(place * token for place, token in enumerate(ids, 1)) % 2**64,
    }


def time_training(options: argparse.Namespace) -> dict[str, object]:
    tokenizer = bert(tokenizers.models.WordPiece(unk_token="[UNK]"), options.cased)

    def train(trainer: Any) -> None:
        tokenizer.train([str(options.text)], trainer)
        tokenizer.model.save(str(options.vocab.parent))

    def new_trainer() -> Any:
        return tokenizers.trainers.WordPieceTrainer(
            vocab_size=options.size, special_tokens=SPECIAL_TOKENS, show_progress=False
        )

    seconds = median_seconds(new_trainer, train, options.repeats)
    options.vocab.with_name("vocab.txt").rename(options.vocab)
    return {"seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vocab", type=Path, required=True, help="read, or written with --size")
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--cased", action="store_true")
    parser.add_argument("--size", type=int, help="train a vocabulary of this size")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    result = time_training(options) if options.size else time_encoding(options)
    print(json.dumps(result | {"version": tokenizers.__version__}))


if __name__ == "__main__":
    main()
