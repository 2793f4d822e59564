"""Downloads and runs the sentence embedding model. Does not import Django."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from registry.protocol.http.httpx_transport import create_transport
from registry.search.tokenizer import translate_to_english

Vector = NDArray[np.float32]

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"


class ModelUnavailableError(Exception):
    """The model cannot be downloaded or loaded."""


@dataclass(frozen=True)
class ModelFiles:
    weights: str
    tokenizer: str


class EmbeddingModel:
    """Runs only on the calling thread, so that it uses at most one core and has that thread's priority."""

    def __init__(self, files: ModelFiles) -> None:
        import onnxruntime
        import tokenizers

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        tokenizers.set_max_threads(1)
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(files.tokenizer).compile()
            self._session = onnxruntime.InferenceSession(files.weights, options, providers=["CPUExecutionProvider"])
            self._inputs = [item.name for item in self._session.get_inputs()]
            # English vocabularies have about 30,000 entries, and multilingual ones over 100,000.
            self._is_multilingual = self._tokenizer.get_vocab_size() > 100_000
            self.dimensions = len(self.embed_text("probe"))
        except Exception as error:  # Both libraries raise types that derive from Exception alone.
            raise ModelUnavailableError(f"The model cannot be loaded: {error}") from error

    def tokenize_text(self, text: str) -> list[int]:
        text = text if self._is_multilingual else translate_to_english(text)
        return self._tokenizer.encode(text.encode(errors="replace").decode(), padding=None, truncation=None).ids

    def embed_text(self, text: str, max_tokens: int = 80) -> Vector:
        """Texts are not batched: a quantized model scales per batch, so a vector would depend on the other texts."""
        tokens = self.tokenize_text(text)
        ids = np.array([tokens[:-1][: max_tokens - 1] + tokens[-1:]], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(None, {name: inputs[name] for name in self._inputs})[0][0]
        return normalize_vector(states.mean(axis=0))


def normalize_vector(vector: Vector) -> Vector:
    return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)


def fetch_model_files(source: str) -> ModelFiles:
    """`source` is a directory or a Hugging Face model name. Files that are already cached are not downloaded."""
    directory = Path(source).expanduser()
    if directory.is_dir():
        for weights in _WEIGHTS:
            if (directory / weights).is_file():
                return ModelFiles(str((directory / weights).absolute()), str((directory / _TOKENIZER).absolute()))
        raise ModelUnavailableError(f"The directory {source} contains none of {', '.join(_WEIGHTS)}.")
    import huggingface_hub as hub
    from huggingface_hub.errors import RemoteEntryNotFoundError

    _configure_hub_client()

    def download_file(*file_names: str) -> str:
        for name in file_names:
            if isinstance(cached_path := hub.try_to_load_from_cache(source, name), str):
                return cached_path
        if hub.is_offline_mode():
            raise LookupError("HF_HUB_OFFLINE is set")
        for name in file_names:
            with suppress(RemoteEntryNotFoundError):
                # Without a network this fails immediately with the reason, while a download retries for 30 seconds.
                hub.get_hf_file_metadata(hub.hf_hub_url(source, name))
                return hub.hf_hub_download(source, name)
        raise LookupError(f"the repository contains none of {', '.join(file_names)}")

    try:
        return ModelFiles(download_file(*_WEIGHTS), download_file(_TOKENIZER))
    except Exception as error:  # huggingface_hub does not wrap the exceptions of its HTTP library.
        raise ModelUnavailableError(f"{source} is not a directory, and cannot be downloaded: {error}") from error


def _configure_hub_client() -> None:
    import httpx2
    from huggingface_hub import constants, set_client_factory

    # The Xet downloader has its own TLS and proxy handling.
    constants.HF_HUB_DISABLE_XET = True
    set_client_factory(lambda: httpx2.Client(transport=create_transport(httpx2), follow_redirects=True, timeout=60))
