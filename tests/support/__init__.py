"""What the tests share: starting servers and talking to them."""
