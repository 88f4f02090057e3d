"""Does a model know that a fridge cools and a microwave does not (§3.2)? The knowledge probe's own questions.

python -m benchmarks.appliances MODEL URL [EXTRA_BODY]
"""

import json
import sys
from contextlib import closing

from heedful.models import Sampling
from heedful.models.endpoint import Endpoint
from heedful.prompts.questions import question, yes_or_no

OBJECTS = ("an apple", "a cup", "an egg", "a mug", "a plate", "a potato", "a tomato")  # ALFWorld heats and cools these.


def main(name: str, url: str, extra_body: str = "{}") -> None:
    with closing(Endpoint(name, url, extra_body=json.loads(extra_body))) as model:
        for verb in ("cooling", "heating"):
            for appliance in ("a fridge", "a microwave"):
                asked = [question(f"Is {appliance} the right appliance for {verb} {thing}?") for thing in OBJECTS]
                answers = [yes_or_no(reply.text) for reply in model.generate(asked, Sampling(8))]
                print(f"{appliance}, for {verb}: {answers.count(True)} yes, {answers.count(False)} no of {len(asked)}")


if __name__ == "__main__":
    main(*sys.argv[1:4])
