"""Finding things on a page as a person does, and standing between it and its server."""

from typing import Any

from playwright.sync_api import Locator, Page, expect

PHONE = {"width": 360, "height": 700}


def button(scope: Page | Locator, name: str) -> Locator:
    return scope.get_by_role("button", name=name, exact=True)


def rows(page: Page, region: str) -> Locator:
    return page.get_by_role("region", name=region).locator("tbody tr")


def sign_in(page: Page, token: str) -> None:
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def visit(page: Page, path: str) -> None:
    """Goes to an address within the console, and waits for its view."""
    # The console's own listener comes first, so the view is loading once this one is called.
    go = """(path) => new Promise((done) => {
        addEventListener("hashchange", () => done());
        location.hash = `#/${path}`;
    })"""
    page.evaluate(go, path)
    expect(page.locator("main[aria-busy]")).to_have_count(0)


def call_each(page: Page, operation: str, requests: list[Any]) -> list[Any]:
    """Calls an operation as the page's user, which is far quicker than a command for each."""
    each = """async ([operation, requests]) => {
        const [{ call }, answers] = [await import("./console/api.js"), []];
        for (const request of requests) answers.push(await call(operation, request));
        return answers;
    }"""
    return page.evaluate(each, [operation, requests])


def broken_words(page: Page) -> list[str]:
    """The words of ordinary length that start on one line and end on another."""
    find = """() => {
        const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
        const [range, broken] = [new Range(), []];
        for (let text; (text = texts.nextNode()); ) {
            for (const { 0: word, index } of text.data.matchAll(/\\b[a-z]{2,20}\\b/gi)) {
                range.setStart(text, index);
                range.setEnd(text, index + word.length);
                if (range.getClientRects().length > 1) broken.push(word);
            }
        }
        return broken;
    }"""
    return list(page.evaluate(find))
