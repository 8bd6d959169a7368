"""Language models: Tokenizer, Generator and LoraTrainer."""

from collections.abc import Iterable, Mapping, Sequence
from operator import index
from os import PathLike
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from dunnock import _native
from dunnock._native import SGD, Adam, AdamW, Error, Lora, Schedule, TextStream, TokenStream

_Path = str | PathLike[str]
_Ids = Iterable[SupportsIndex]
_Chat = Sequence[Mapping[str, str]]


def _ids(ids: _Ids) -> list[int]:
    try:
        return [index(each) for each in ids]
    except TypeError as error:
        raise Error(f"token ids are a flat list of whole numbers: {error}") from None


def _text(text: str) -> str:
    try:
        text.encode()
    except (AttributeError, UnicodeEncodeError) as error:
        raise Error(f"text must be a str of whole characters: {error}") from None
    return text


def _messages(messages: _Chat) -> list[_native.Message]:
    if not all(isinstance(each, Mapping) and {"role", "content"} <= each.keys() for each in messages):
        raise Error('each message is a dict with "role" and "content"')
    return [_native.Message(_text(each["role"]), _text(each["content"])) for each in messages]


def _sampling(max_tokens: int, settings: Mapping[str, Any]) -> _native.Sampling:
    return _native.Sampling(max_tokens, **{key: value for key, value in settings.items() if value is not None})


def _stops(stop: str | Sequence[str]) -> list[str]:
    return [_text(each) for each in ([stop] if isinstance(stop, str) else stop)]


class Tokenizer(_native.Tokenizer):
    """The byte-level BPE of a Hugging Face folder or a GGUF file."""

    def encode(self, text: str, *, as_sequence: bool = True) -> list[int]:
        """`as_sequence` adds what the model puts around one, such as its first token."""
        return self._encode(_text(text), as_sequence)

    def encode_chat(self, messages: _Chat, *, ask_reply: bool = True) -> list[int]:
        return self._encode_chat(_messages(messages), ask_reply)

    def decode(self, ids: _Ids, *, keep_special: bool = False) -> str:
        return self._decode(_ids(ids), keep_special)


class Generator(_native.Generator):
    """Generates with a language model from a Hugging Face folder or a GGUF file.

    `sampling` stands for temperature, top_k, top_p, repetition_penalty, seed and stop_tokens.
    """

    def __init__(
        self,
        model: _Path,
        threads: int | None = None,
        *,
        context: int | None = None,
        quantize: str | None = None,
        adapter: _Path | None = None,
        memory_budget: int | None = None,
        cache_dir: _Path | None = None,
        swap_dir: _Path | None = None,
        backends: Sequence[str] = ("cpu",),
        strict: bool = False,
    ) -> None:
        options = _native.GeneratorOptions(
            threads or 0,
            backends,
            context or 0,
            quantize or "",
            adapter or "",
            memory_budget,
            cache_dir or "",
            swap_dir or "",
            strict,
        )
        super().__init__(model, options)

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self._tokenizer())

    def stream_ids(self, ids: _Ids, max_tokens: int = 256, **sampling: Any) -> TokenStream:
        return self._stream_ids(_ids(ids), _sampling(max_tokens, sampling))

    def generate_ids(self, ids: _Ids, max_tokens: int = 256, **sampling: Any) -> list[int]:
        """The new tokens. If a stop token ends them, it is the last one."""
        return list(self.stream_ids(ids, max_tokens, **sampling))

    def stream(
        self, prompt: str | _Chat, max_tokens: int = 256, *, stop: str | Sequence[str] = (), **sampling: Any
    ) -> TextStream:
        """Continues a text, or answers a list of messages. Each piece has whole characters."""
        if isinstance(prompt, str):
            return self._stream(_text(prompt), _sampling(max_tokens, sampling), _stops(stop))
        return self._chat(_messages(prompt), _sampling(max_tokens, sampling), _stops(stop))

    def generate(self, prompt: str | _Chat, max_tokens: int = 256, **settings: Any) -> str:
        """All that stream() would give."""
        return "".join(self.stream(prompt, max_tokens, **settings))

    def logits(self, ids: _Ids, first: int = 0) -> NDArray[np.float32]:
        """The scores of the next token after each position from `first` on."""
        return self._logits(_ids(ids), first)


class LoraTrainer(_native.LoraTrainer):
    """Fits LoRA adapters to a language model. A batch is a list of sequences of token ids, of any lengths."""

    def __init__(
        self,
        model: _Path,
        lora: Lora | None = None,
        optimizer: SGD | Adam | AdamW | None = None,
        threads: int | None = None,
        *,
        schedule: Schedule | None = None,
        clip_norm: float = 0,
        seed: int = 0,
        quantize: str | None = None,
        memory_budget: int | None = None,
        swap_dir: _Path | None = None,
    ) -> None:
        options = _native.LoraTrainerOptions(
            lora or Lora(),
            optimizer or Adam(),
            schedule or Schedule(),
            clip_norm,
            seed,
            threads or 0,
            quantize or "",
            memory_budget,
            swap_dir or "",
        )
        super().__init__(model, options)

    def step(self, batch: Iterable[_Ids], labels: Iterable[_Ids] | None = None) -> float:
        """Returns the loss before the update. The labels are the ids, with -100 for those that do not count."""
        return self._step(_examples(batch, labels))

    def evaluate(self, batch: Iterable[_Ids], labels: Iterable[_Ids] | None = None) -> float:
        return self._evaluate(_examples(batch, labels))


def _examples(batch: Iterable[_Ids], labels: Iterable[_Ids] | None) -> list[_native.Example]:
    sequences = [_ids(each) for each in batch]
    targets = [[] for _ in sequences] if labels is None else [_ids(each) for each in labels]
    if len(targets) != len(sequences):
        raise Error(f"there are {len(sequences)} sequences, but labels for {len(targets)}")
    return [_native.Example(*pair) for pair in zip(sequences, targets, strict=True)]
