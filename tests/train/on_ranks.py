"""Run under torchrun: trains once for each (function, settings) in a JSON file, in one process group."""

import json
import sys
from pathlib import Path

from torch import distributed

import heedful

if __name__ == "__main__":
    distributed.init_process_group("gloo")
    for function, settings in json.loads(Path(sys.argv[1]).read_text()):
        getattr(heedful, function)(**settings)
    distributed.destroy_process_group()
