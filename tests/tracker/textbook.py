"""Slow, obvious versions of the mathematics, written from the papers."""

import itertools
import math

import numpy as np


def fhog(gray, cell):
    rows, columns = gray.shape[0] // cell, gray.shape[1] // cell
    down, across = np.gradient(gray.astype(float))
    votes = np.zeros((18, rows, columns))
    for y, x in np.ndindex(gray.shape):
        # An exactly vertical gradient lies between two bins. It goes to the one on the right.
        angle = math.degrees(math.atan2(down[y, x], across[y, x] + 1e-9))
        for row, column in np.ndindex(rows, columns):
            share_y = max(0, 1 - abs((y + 0.5) / cell - 0.5 - row))
            share_x = max(0, 1 - abs((x + 0.5) / cell - 0.5 - column))
            votes[round(angle / 20) % 18, row, column] += (
                share_y * share_x * math.hypot(down[y, x], across[y, x]) / cell**2
            )
    votes[:, [0, -1]] *= 8 / 7
    votes[:, :, [0, -1]] *= 8 / 7
    unsigned = votes[:9] + votes[9:]
    energy = (unsigned**2).sum(0)
    features = np.zeros((31, rows, columns))
    for row, column in np.ndindex(rows, columns):
        for block, (left, up) in enumerate(itertools.product((0, 1), (0, 1))):
            top, first = np.clip(row - up, 0, rows - 2), np.clip(column - left, 0, columns - 2)
            norm = math.sqrt(energy[top : top + 2, first : first + 2].sum() + 1e-4 / (4 * cell**4))
            signed = np.minimum(votes[:, row, column] / norm, 0.2)
            features[:18, row, column] += signed / 2
            features[18:27, row, column] += np.minimum(unsigned[:, row, column] / norm, 0.2) / 2
            features[27 + block, row, column] = 0.2357 * signed.sum()
    return features


def shifts(maps):
    """One row for each cyclic shift of channels x rows x columns."""
    return np.array([np.roll(maps, (-y, -x), (1, 2)).ravel() for y, x in np.ndindex(maps.shape[1:])], float)


def kernel_matrix(samples, templates, width):
    return np.exp(-((shifts(samples)[:, None] - shifts(templates)) ** 2).sum(2) / width)


def label(rows, columns, sigma):
    return np.array(
        [
            math.exp(-(min(y, rows - y) ** 2 + min(x, columns - x) ** 2) / (2 * sigma**2))
            for y, x in np.ndindex(rows, columns)
        ]
    )


def scale_response(history, sample, rate, regularization, compress):
    """The 33 responses of the scale filter that has learnt `history`. Samples are features x 17."""

    def basis(matrix):
        return np.linalg.qr(matrix)[0].T if compress else np.eye(len(matrix))

    def transform(matrix):
        return np.fft.fft(matrix * np.hanning(17))

    template = denominator = 0
    for index, features in enumerate(history):
        share = rate if index else 1
        template = (1 - share) * template + share * features
        denominator = (1 - share) * denominator + share * (abs(transform(basis(features) @ features)) ** 2).sum(0)
    wanted = np.fft.fft(np.exp(-0.5 * (np.fft.fftfreq(17, 1 / 33) / (33 / 16)) ** 2))
    axes = basis(template)
    spectrum = (wanted * transform(axes @ template).conj() * transform(axes @ sample)).sum(0)
    spectrum /= denominator + regularization
    return np.fft.ifft(np.concatenate([spectrum[:9], np.zeros(16), spectrum[9:]])).real * 33 / 17
