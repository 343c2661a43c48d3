"""A shopping cart: one hash of products and quantities for each customer."""

import kermes


class Cart:
    def __init__(self, client: kermes.Redis, customer: int) -> None:
        self.client, self.key = client, f"cart:{customer}"

    def add(self, product: str, quantity: int = 1) -> None:
        self.client.hincrby(self.key, product, quantity)

    def remove(self, product: str) -> None:
        self.client.hdel(self.key, product)

    def contents(self) -> dict[str, int]:
        return {str(product): int(count) for product, count in self.client.hgetall(self.key).items()}


def main() -> None:
    cart = Cart(kermes.Redis(decode_responses=True), customer=7)
    cart.add("tea", 2)
    cart.add("cup")
    cart.add("tea")
    print("cart:", cart.contents())
    cart.remove("cup")
    print("without the cup:", cart.contents())


if __name__ == "__main__":
    main()
