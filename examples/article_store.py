"""An article store: several strings written at once, with a length and a preview that skip the rest."""

import kermes


class Article:
    def __init__(self, client: kermes.Redis, number: int) -> None:
        self.client = client
        self.title, self.body = f"article:{number}:title", f"article:{number}:body"

    def create(self, title: str, body: str) -> bool:
        """Writes both keys, or neither if the article exists."""
        return self.client.msetnx({self.title: title, self.body: body})

    def read(self) -> list[bytes | str | None]:
        return self.client.mget(self.title, self.body)

    def length(self) -> int:
        return self.client.strlen(self.body)

    def preview(self, length: int) -> bytes | str:
        return self.client.getrange(self.body, 0, length - 1)


def main() -> None:
    article = Article(kermes.Redis(decode_responses=True), 1)
    print("created:", article.create("Kermes", "A red dye made from insects."))
    print("created again:", article.create("Other", "This is refused."))
    print("article:", article.read())
    print("length:", article.length())
    print("preview:", article.preview(9))


if __name__ == "__main__":
    main()
