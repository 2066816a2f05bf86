"""Reads an official page as the official text environment does."""

from html.parser import HTMLParser

from skillrc.envs.webshop._game import Page

_UNSEEN = ("head", "script", "style")


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.texts: list[str] = []
        self.buttons: list[str] = []
        self.asins: list[str] = []
        self.options: dict[str, str] = {}
        self._unseen = 0
        self._next_text_names: list[str] | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        classes = given.get("class", "").split()
        if tag in _UNSEEN:
            self._unseen += 1
        elif "btn" in classes:
            self._next_text_names = self.buttons
        elif "product-link" in classes:
            self._next_text_names = self.asins
        elif given.get("type") == "radio":
            self.options[given.get("value", "")] = given.get("name", "").lower()

    def handle_endtag(self, tag: str) -> None:
        if tag in _UNSEEN:
            self._unseen -= 1

    def handle_data(self, data: str) -> None:
        if self._unseen:
            return
        self.texts.append(data)
        if self._next_text_names is not None:
            self._next_text_names.append(data)
            self._next_text_names = None


def read_page(html: str) -> Page:
    reader = _Reader()
    reader.feed(html)
    reader.close()
    return Page(reader.texts, reader.buttons, reader.asins, reader.options)


def text_after(page: Page, label: str) -> str | None:
    texts = [stripped for text in page.texts if (stripped := text.strip())]
    return texts[texts.index(label) + 1] if label in texts[:-1] else None
