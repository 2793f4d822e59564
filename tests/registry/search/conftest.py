import pytest

from registry.search.categories.classifier import EMBEDDING_MODEL
from registry.search.vectors.model import EmbeddingModel, ModelUnavailableError, fetch_model_files
from tests.support.needs import skip_or_fail


@pytest.fixture(autouse=True)
def search_directory(settings, tmp_path):
    settings.PLAZA_DATA_DIR = tmp_path
    return tmp_path / "search"


@pytest.fixture
def embedded_texts(settings, monkeypatch):
    """Enable the real embedding model, and return the list of the texts that it embeds."""
    try:
        fetch_model_files(EMBEDDING_MODEL)
    except ModelUnavailableError as error:
        skip_or_fail(f"needs the embedding model: {error}")
    settings.PLAZA_EMBEDDING_MODEL = EMBEDDING_MODEL
    texts, embed = [], EmbeddingModel.embed_text

    def record_and_embed(self, text, *arguments):
        texts.append(text)
        return embed(self, text, *arguments)

    monkeypatch.setattr(EmbeddingModel, "embed_text", record_and_embed)
    return texts
