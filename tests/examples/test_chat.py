from contextlib import contextmanager

import pytest

from lastword.testing import ALWAYS, TEXT, FakeProvider
from tests.examples.launch import start
from tests.support import needs


@pytest.fixture(scope="module")
def browser():
    chromium = needs.program("chromium")
    with needs.package("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@contextmanager
def chat_page(browser, fake=None):
    with start("chat.py", "0", fake=fake) as server, browser.new_page() as page:
        try:
            page.goto(server.stdout.readline().strip())
            yield page, server
        finally:
            server.kill()
        assert "Traceback" not in server.stderr.read()


def ask(page, question):
    page.get_by_label("Message").fill(question)
    page.get_by_role("button", name="Send").click()


def ended(page):
    answer = page.wait_for_selector(".assistant:last-child[data-end]")
    return answer.get_attribute("data-end"), answer.text_content()


def test_with_no_key_one_answer_is_mended_and_the_next_is_marked(browser, tmp_path):
    with chat_page(browser) as (page, server):
        ask(page, "Tell me a story.")
        assert ended(page) == ("whole", TEXT)
        assert "interrupted (connection_lost)" in server.stderr.readline()
        ask(page, "Again, please.")
        assert ended(page) == (
            "content_filter",
            TEXT[:160] + "Incomplete: a content filter stopped it.",
        )
        assert page.locator("strong").is_visible()
        page.screenshot(path=tmp_path / "chat.png")


def test_markup_stays_text_and_only_whole_answers_become_history(browser):
    markup = "<img src=x onerror=\"document.title='run'\"> é😀"
    with FakeProvider() as fake, chat_page(browser, fake) as (page, _):
        fake.answer(markup)
        fake.answer().reset(at=20).reset(at=0, times=ALWAYS)
        fake.answer("Yes.")
        ask(page, "<b>One</b>")
        assert ended(page) == ("whole", markup)
        assert page.locator("img, b").count() == 0
        ask(page, "Two")
        end, text = ended(page)
        shown, _, mark = text.partition("Incomplete: ")
        assert (end, mark) == ("interrupted", "the connection was lost.")
        assert shown and TEXT.startswith(shown)
        ask(page, "Three")
        assert ended(page) == ("whole", "Yes.")
        history = [message["content"] for message in fake.requests[-1].json["messages"]]
        assert history == ["<b>One</b>", markup, "Three"]


def test_text_flows_at_once_and_losing_the_pages_own_server_is_marked(browser):
    with FakeProvider() as fake, chat_page(browser, fake) as (page, server):
        fake.answer().stall(at=20)
        ask(page, "Tell me a story.")
        page.get_by_text(TEXT[:80]).wait_for()
        server.kill()
        assert ended(page) == ("interrupted", TEXT[:80] + "Incomplete: the connection was lost.")


def test_a_reader_who_leaves_stops_the_model(browser):
    with FakeProvider(delay=0.1) as fake, chat_page(browser, fake) as (page, _):
        ask(page, "Tell me a story.")
        page.get_by_text(TEXT[:8]).wait_for()
        page.goto("about:blank")
        assert fake.wait_idle(15)
        assert len(fake.requests) == 1 and fake.output_tokens < len(TEXT) // 8
