"""Benchmarks run torch as the command line does. Their peers get the same settings."""

import os

from heedful.cli import TORCH_ENVIRONMENT

os.environ.update(TORCH_ENVIRONMENT | dict(os.environ))
