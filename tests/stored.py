"""Things that a release saves, and the answers that each must give in every later one.

`python tests/stored.py tests/fixtures/VERSION` writes them. Run it at a release that changes a
format, and never again for that folder. It uses the public names alone.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from digests import noise

import fastbp as fb
from fastbp.sklearn import MLPClassifier, MLPRegressor

NUMBERS = noise(60, 3)
TABLE = pd.DataFrame({"größe": 9 * NUMBERS[:, 0], "age": NUMBERS[:, 1]})
TABLE["zone"] = np.where(NUMBERS[:, 2] > 0.5, "coast", "town")
PRICE = (TABLE["größe"] ** 2 + 20 * (TABLE.zone == "coast") + TABLE.age).rename("price")
BAND = np.array(["low", "middle", "high"])[np.digitize(PRICE, [20, 50])]

# The input fades for good at sample 300, so that a saved filter holds a shelved state too.
FAR = (noise(1500, 1)[:, 0] - 0.5) * np.where(np.arange(1500) < 300, 1, 1e-3)
FAR[1300:] *= 1e3
NEAR = np.convolve(FAR, [0, 0.5, -0.25])[:1500]
SAVED_AT = 1200

BATCH = {"rule": "bbp", "seed": 3, "keep_weights": True}
CHECKPOINTED_TRIALS = 12


def write(folder):
    folder.mkdir(exist_ok=True)
    answers = {}

    def keep(name, thing):
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing))

    model = fb.fit(TABLE, PRICE, hidden=(4,), starts=2)
    model.save(folder / "model.npz")
    answers["model"] = model.predict(TABLE)

    adaptive = fb.AdaptiveFilter(4, (3,), delay=1, rule="nbp")
    adaptive.process(FAR[:SAVED_AT], NEAR[:SAVED_AT])
    adaptive.save(folder / "filter.npz")
    keep("filter", adaptive)
    answers["filter"] = adaptive.process(FAR[SAVED_AT:], NEAR[SAVED_AT:])[0]

    trials = fb.run_trials(
        fb.problems.xor(), n=CHECKPOINTED_TRIALS, checkpoint=folder / "checkpoint", **BATCH
    )
    answers |= {"epochs": trials.epochs, "error": trials.error, "weights": trials.weights}

    classifier = MLPClassifier((4,), solver=fb.LBFGS(memory=5), random_state=0).fit(TABLE, BAND)
    keep("classifier", classifier)
    answers["classifier"] = classifier.predict_proba(TABLE)

    paused = MLPRegressor((4,), max_iter=4, warm_start=True, early_stopping=True, random_state=0)
    paused.set_params(dtype="float64").fit(TABLE, PRICE)
    keep("paused-regressor", paused)
    answers["paused"] = paused.predict(TABLE)
    answers["resumed"] = paused.fit(TABLE, PRICE).predict(TABLE)

    problem = fb.Problem.regression(TABLE, PRICE, (2,), validation=0.2, max_epochs=8)
    run = fb.train(problem, "adam", max_epochs=4)
    keep("results", {"run": run, "comparison": fb.compare(problem, ["adam", "bp"], n=3)})
    answers["run"] = run.resume(4).model.predict(TABLE)

    text = json.dumps({name: values.tolist() for name, values in answers.items()})
    (folder / "answers.json").write_text(text + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
