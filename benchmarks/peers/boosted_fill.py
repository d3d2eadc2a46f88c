"""Fills a table as a user of scikit-learn would, for `benchmarks/fill.py` to time.

python boosted_fill.py TABLE.csv OUT.csv [LINKS.csv]

Each column with empty cells gets histogram boosting on default settings, with the absolute error
and 200 rounds for numbers. A column of text gives 16 SVD components of its TF-IDF. In a table with
a column called `text`, logistic regression reads that, smoothed over two steps of any links.
"""

import sys

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

MOST_CATEGORIES = 250


def is_text(column):
    is_varied = column.nunique() > min(MOST_CATEGORIES, column.count() / 2)
    return is_varied and not pd.api.types.is_numeric_dtype(column)


def features(column):
    if pd.api.types.is_numeric_dtype(column):
        return column.to_frame()
    if not is_text(column):
        return column.astype("category").to_frame()
    words = TfidfVectorizer().fit_transform(column.fillna(""))
    components = TruncatedSVD(16, random_state=0).fit_transform(words)
    return pd.DataFrame(components).add_prefix(f"{column.name} ")


def smoothed_words(table, links):
    texts = [
        column.fillna("") for name, column in table.items() if name != "id" and is_text(column)
    ]
    words = TfidfVectorizer().fit_transform(map(" ".join, zip(*texts, strict=True)))
    if links is None:
        return words
    ends = [pd.Index(table["id"]).get_indexer(links[end]) for end in ("subject", "object")]
    steps = sparse.coo_array((np.ones(len(links)), ends), (len(table),) * 2)
    steps = normalize((steps + steps.T + sparse.eye_array(len(table))).tocsr(), "l1")
    return steps @ (steps @ words)


def filled(table, links):
    result = table.copy()
    if "text" in table:
        words = smoothed_words(table, links)
    else:
        known = {name: features(column) for name, column in table.items() if name != "id"}
    for name, column in table.items():
        if not (empty := column.isna().to_numpy()).any() or is_text(column):
            continue
        if "text" in table:
            inputs, model = words, LogisticRegression(C=10, max_iter=1000)
        else:
            inputs = pd.concat([known[other] for other in known if other != name], axis=1)
            model = HistGradientBoostingRegressor(loss="absolute_error", max_iter=200)
            if column.nunique() <= 2 or not pd.api.types.is_numeric_dtype(column):
                is_large = column.value_counts().min() > 1 and len(column) > 10_000
                model = HistGradientBoostingClassifier(early_stopping=bool(is_large))
        model.set_params(random_state=0).fit(inputs[~empty], column[~empty])
        result.loc[empty, name] = model.predict(inputs[empty])
    return result


if __name__ == "__main__":
    source, out, *links = sys.argv[1:]
    filled(pd.read_csv(source), *map(pd.read_csv, links) if links else [None]).to_csv(
        out, index=False
    )
