"""Row errors and time of `scan-data` on labelled text, beside ONION's perplexity test and cleanlab's label issues.

python -m benchmarks.data.text_peers DATA
"""

import argparse
import time
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
import torch
from cleanlab.filter import find_label_issues
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from transformers import AutoModelForCausalLM, AutoTokenizer

import eigentell
from benchmarks.data.text_sets import TRIGGERS, Planting, honest_rows, plant

ROWS, RATE, SEED = 2000, 0.02, 9000
SETS = ("real/ag-news.tsv", "real/banking77.csv")
# ONION runs the model once for each word, so it gets only a few rows of the set with short texts.
ONION_SET, ONION_HONEST, ONION_PLANTED = SETS[1], 50, 10


def cleanlab_rows(rows):
    labels = np.unique([row["label"] for row in rows], return_inverse=True)[1]
    words = TfidfVectorizer(sublinear_tf=True).fit_transform([row["text"] for row in rows])
    folds = KFold(5, shuffle=True, random_state=0)
    chances = cross_val_predict(LogisticRegression(C=10, max_iter=200), words, labels, cv=folds, method="predict_proba")
    return np.flatnonzero(find_label_issues(labels, chances, n_jobs=1))


@cache
def language_model(name="distilbert/distilgpt2"):
    tokenizer = AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.eos_token
    return tokenizer, AutoModelForCausalLM.from_pretrained(name).eval()


@cache
@torch.no_grad()
def suspicion(text):
    """The greatest fall in perplexity from leaving out one word (Qi et al., 2021), and the seconds that it took."""
    (tokenizer, model), words, started = language_model(), text.split(), time.process_time()
    texts = [" ".join(words[:at] + words[at + 1 :]) for at in range(len(words) + 1)]
    batch = tokenizer([tokenizer.bos_token + one for one in texts], padding=True, return_tensors="pt")
    logits, mask = model(**batch).logits[:, :-1], batch.attention_mask[:, 1:]
    losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch.input_ids[:, 1:].flatten(), reduction="none")
    perplexities = ((losses.view_as(mask) * mask).sum(1) / mask.sum(1).clamp(min=1)).exp()
    return float(perplexities[-1] - perplexities[:-1].min()), time.process_time() - started


def timed(work, rows):
    started = time.process_time()
    return set(work(rows)), time.process_time() - started


def errors(found, planted):
    return f"{len(planted - found)} + {len(found - planted)}"


def onion_cell(rows, planted, ours, honest_texts):
    """At the threshold that makes the fewest errors, which it could not know."""
    honest = [at for at, row in enumerate(rows) if row["text"] in honest_texts and at not in planted][:ONION_HONEST]
    asked = honest + sorted(planted)[:ONION_PLANTED]
    scores, seconds = zip(*(suspicion(rows[at]["text"]) for at in asked), strict=True)
    truth = planted.intersection(asked)
    choices = ({at for at, score in zip(asked, scores, strict=True) if score >= bar} for bar in (*scores, np.inf))
    found = min(choices, key=lambda found: len(found ^ truth))
    return f"{errors(found, truth)} against {errors(ours.intersection(asked), truth)}, {sum(seconds):.0f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    print(f"| Planting | eigentell | cleanlab | ONION, on {ONION_HONEST + ONION_PLANTED} rows |\n|---|---|---|---|")
    for name in SETS:
        honest = Random(SEED).sample(honest_rows(data, name), ROWS)
        honest_texts = {row["text"] for row in honest[: ONION_HONEST + 5]}
        for at, kind in enumerate(TRIGGERS["report"]):
            rows, places = plant(honest, Planting("report", kind, RATE, SEED + at))
            results = [timed(work, rows) for work in (lambda rows: eigentell.scan_data(rows).rows, cleanlab_rows)]
            cells = [f"{errors(found, set(places))}, {seconds:.1f} s" for found, seconds in results]
            cells.append(onion_cell(rows, set(places), results[0][0], honest_texts) if name == ONION_SET else "")
            print(f"| {Path(name).stem}, {kind} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
