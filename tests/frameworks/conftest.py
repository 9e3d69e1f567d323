import pytest


@pytest.fixture
def written():
    """The arguments of each run of `write_file`."""
    return []


@pytest.fixture
def write_file(written):
    # The content is optional, so a framework's validation cannot tell half a call from a whole one.
    def write_file(path: str, content: str = "") -> str:
        """Writes a file."""
        written.append({"path": path, "content": content})
        return "Written."

    return write_file
