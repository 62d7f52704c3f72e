"""Layer specs, the network that runs them, and the backbones, necks and heads that write them."""
