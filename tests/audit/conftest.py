import pytest

import lastword
from tests.audit.logs import lines
from tests.support import needs


@pytest.fixture
def audit(tmp_path):
    """Audits bytes, or a list of records, as one file."""

    def run(content, **options):
        path = tmp_path / "log"
        path.write_bytes(content if isinstance(content, bytes) else lines(content))
        return lastword.audit.run(path, redo=True, **options)

    return run


@pytest.fixture(scope="module")
def browser():
    with needs.package("playwright.sync_api").sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=needs.program("chromium"))
        yield chromium
        chromium.close()
