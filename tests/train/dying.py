"""`python -m tests.train.dying EVENT N ARGUMENTS...` is heedful, killed with SIGKILL at the Nth such event."""

import os
import signal
import sys
from itertools import count

from heedful.cli import main
from heedful.train.learner import Learner


def die_at(event, number):
    calls = count(1)

    def happens(*_):
        if next(calls) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    if event == "update":
        update = Learner.update
        Learner.update = lambda self, lr: happens() or update(self, lr)
    else:
        sys.addaudithook(lambda name, _: name in ("os.rename", "os.rmdir", "os.link") and happens())


if __name__ == "__main__":
    die_at(sys.argv[1], int(sys.argv[2]))
    main(sys.argv[3:])
