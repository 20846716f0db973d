"""Fit the colour-name model to a published table: python -m tools.fit_color_names TABLE.npy

The model is a softmax over 11 names, quadratic in Lab and chroma, followed by an 11 x 10 basis.
"""

import argparse
import json

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from trackfleet.tracker.parts.color_names import MODEL_FILE, color_table, color_terms, name_probabilities

Matrix = NDArray[np.float64]

# Black, blue, brown, gray, green, orange, pink, purple, red, white and yellow, from which the fit starts.
PROTOTYPES = (
    "000000",
    "0040ff",
    "804818",
    "808080",
    "00c000",
    "ff8000",
    "ff80c0",
    "8000c0",
    "ff0000",
    "ffffff",
    "ffff00",
)


def fit(table: Matrix, iterations: int) -> tuple[Matrix, Matrix]:
    """Weights and basis of least squared error. Dull colours count more, since they fill most real pictures."""
    terms = color_terms()
    levels = np.indices((32, 32, 32)).reshape(3, -1)
    importance = 1 + 20 * np.exp(-np.ptp(levels, axis=0) / 3)
    importance = (importance / importance.sum())[:, None]
    whitening = np.linalg.inv(np.linalg.cholesky(terms.T @ (importance * terms))).T
    whitened = terms @ whitening
    basis = table[[np.dot(np.frombuffer(bytes.fromhex(color), np.uint8) // 8, [1, 32, 1024]) for color in PROTOTYPES]]
    closeness = -10 * ((table[:, None] - basis) ** 2).sum(2)
    weights = whitened.T @ (importance * closeness)

    def unpack(numbers: Matrix) -> tuple[Matrix, Matrix]:
        return 10 * numbers[: weights.size].reshape(weights.shape), numbers[weights.size :].reshape(basis.shape)

    def loss(numbers: Matrix) -> tuple[float, Matrix]:
        trial_weights, trial_basis = unpack(numbers)
        names = name_probabilities(whitened, trial_weights)
        error = names @ trial_basis - table
        pull = 2 * importance * error
        on_names = pull @ trial_basis.T
        on_scores = names * (on_names - (on_names * names).sum(1, keepdims=True))
        return (importance * error**2).sum(), np.append(10 * whitened.T @ on_scores, names.T @ pull)

    start = np.append(weights / 10, basis)
    weights, basis = unpack(minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": iterations}).x)
    return whitening @ weights, basis


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="the published 32768 x 10 table")
    parser.add_argument("--iterations", type=int, default=500)
    arguments = parser.parse_args()
    table = color_table(arguments.table).astype(np.float64)
    weights, basis = fit(table, arguments.iterations)
    MODEL_FILE.write_text(json.dumps({"weights": weights.round(4).tolist(), "basis": basis.round(4).tolist()}) + "\n")
    explained = 1 - ((color_table() - table) ** 2).mean(0).sum() / table.var(0).sum()
    print(f"The model explains {explained:.1%} of the variance.")


if __name__ == "__main__":
    main()
