"""WebShop's text environment, with no Java and no server."""

from heedful.envs.webshop.env import WebShop

__all__ = ["WebShop"]
