"""The IBSI features from the manual's formulas, voxel by voxel, sharing no code with the package."""

import math
from collections import Counter
from itertools import product

import numpy as np


def to_levels(image, mask, levels=32, bin_width=None, keep_range=None, outliers=None):
    """Return the level of each voxel that is kept, by its place."""
    values = {tuple(point): float(image[tuple(point)]) for point in np.argwhere(mask).tolist()}
    if keep_range:
        values = {point: x for point, x in values.items() if keep_range[0] <= x <= keep_range[1]}
    if outliers and values:
        mean, deviation = np.mean(list(values.values())), np.std(list(values.values()))
        values = {point: x for point, x in values.items() if abs(x - mean) <= outliers * deviation}
    if bin_width:
        return {point: math.floor((x - keep_range[0]) / bin_width) + 1 for point, x in values.items()}
    if levels is None or not values:
        return {point: int(x) for point, x in values.items()}
    low, high = min(values.values()), max(values.values())
    return {
        point: math.floor(levels * (x - low) / (high - low)) + 1 if x < high else levels
        for point, x in values.items()
    }


def moved(point, step, times=1):
    return tuple(a + times * b for a, b in zip(point, step, strict=True))


def entropy(shares):
    return -sum(p * math.log2(p) for p in shares if p)


def margin(p, key):
    found = Counter()
    for cell, share in p.items():
        found[key(*cell)] += share
    return found


def pair_features(levels, steps, top):
    counts = Counter(
        (level, levels[other])
        for point, level in levels.items()
        for step in steps
        for sign in (1, -1)
        if (other := moved(point, step, sign)) in levels
    )
    if not counts:
        return [np.nan] * 25
    p = {cell: count / counts.total() for cell, count in counts.items()}
    pi, gaps, sums = (margin(p, key) for key in (lambda i, j: i, lambda i, j: abs(i - j), lambda i, j: i + j))

    def mean(term):
        return sum(share * term(i, j) for (i, j), share in p.items())

    mu = mean(lambda i, j: i)
    gap = mean(lambda i, j: abs(i - j))
    hxy = entropy(p.values())
    hx = entropy(pi.values())
    variance = mean(lambda i, j: (i - mu) ** 2)
    varied = len(pi) > 1
    hxy1 = mean(lambda i, j: -math.log2(pi[i] * pi[j]))
    hxy2 = entropy(a * b for a, b in product(pi.values(), repeat=2))
    return [
        *(max(p.values()), mu, variance, hxy),
        *(gap, mean(lambda i, j: (abs(i - j) - gap) ** 2), entropy(gaps.values())),
        mean(lambda i, j: i + j),
        sum(share * (k - 2 * mu) ** 2 for k, share in sums.items()),
        entropy(sums.values()),
        *(sum(share**2 for share in p.values()), mean(lambda i, j: (i - j) ** 2), gap),
        *(mean(lambda i, j, by=by, n=n: 1 / (1 + (abs(i - j) / by) ** n)) for n in (1, 2) for by in (1, top)),
        mean(lambda i, j: 1 / (i - j) ** 2 if i != j else 0),
        mean(lambda i, j: (i - mu) * (j - mu)) / variance if varied else np.nan,
        mean(lambda i, j: i * j),
        *(mean(lambda i, j, n=n: (i + j - 2 * mu) ** n) for n in (2, 3, 4)),
        (hxy - hxy1) / hx if varied else np.nan,
        math.sqrt(1 - math.exp(-2 * max(round(hxy2 - hxy, 13), 0))),
    ]


def size_features(entries, voxels):
    """Return the 17 statistics of entries that give a (level, size) for each run, zone or voxel."""
    if not entries:
        return [np.nan] * 17
    n = len(entries)
    i, j = np.array(entries, float).T
    cells = np.array(list(Counter(entries).values()))
    powers = [(0, -2), (0, 2), (-2, 0), (2, 0), (-2, -2), (2, -2), (-2, 2), (2, 2)]
    squares = [sum(count**2 for count in Counter(own.tolist()).values()) for own in (i, j)]
    return [
        *((i**a * j**b).mean() for a, b in powers),
        *(own / n**power for own in squares for power in (1, 2)),
        *(n / voxels, i.var(), j.var(), entropy(cells / n), ((cells / n) ** 2).sum()),
    ]


def runs(levels, steps):
    for step, (point, level) in product(steps, levels.items()):
        if levels.get(moved(point, step, -1)) != level:
            yield level, next(k for k in range(1, 999) if levels.get(moved(point, step, k)) != level)


def zones(levels, around):
    left = set(levels)
    while left:
        zone = [left.pop()]
        for point in zone:
            joining = {
                own for step in around if (own := moved(point, step)) in left and levels[own] == levels[point]
            }
            left -= joining
            zone += joining
        yield zone


def edge_distance(point, mask, in_slices):
    outside = np.argwhere(~np.pad(mask, 1)) - 1
    outside = outside[outside[:, 0] == point[0]] if in_slices else outside
    return int(np.abs(outside - point).sum(axis=1).min())


def tone_features(levels, neighbours):
    n, s = Counter(), Counter()
    for point, level in levels.items():
        if neighbours[point]:
            n[level] += 1
            s[level] += abs(level - np.mean(neighbours[point]))
    if not n:
        return [np.nan] * 5
    p = {i: count / n.total() for i, count in n.items()}
    pairs = list(product(n, repeat=2))
    weighted = sum(p[i] * s[i] for i in p)
    unevenness = sum(abs(i * n[i] - j * n[j]) for i, j in pairs) / n.total()
    spread = sum(p[i] * p[j] * (i - j) ** 2 for i, j in pairs)
    return [
        min(1 / weighted, 1e6) if weighted else 1e6,
        spread / max(len(p) * (len(p) - 1), 1) * s.total() / n.total(),
        0 if len(p) == 1 else weighted / unevenness if unevenness else np.nan,
        sum(abs(i - j) * (p[i] * s[i] + p[j] * s[j]) / (p[i] + p[j]) for i, j in pairs) / n.total(),
        sum((p[i] + p[j]) * (i - j) ** 2 for i, j in pairs) / s.total() if s.total() else 0,
    ]


def undirected_features(levels, mask, around, in_slices):
    found = list(zones(levels, around))
    neighbours = {
        point: [levels[own] for step in around if (own := moved(point, step)) in levels] for point in levels
    }
    distances = [
        (levels[zone[0]], min(edge_distance(point, mask, in_slices) for point in zone)) for zone in found
    ]
    dependences = [(level, 1 + neighbours[point].count(level)) for point, level in levels.items()]
    return [
        *size_features([(levels[zone[0]], len(zone)) for zone in found], len(levels))[:16],
        *size_features(distances, len(levels))[:16],
        *tone_features(levels, neighbours),
        *size_features(dependences, len(levels)),
    ]


def mean_of_defined(rows):
    return np.ma.masked_invalid(rows).mean(axis=0).filled(np.nan)


def features(image, mask, aggregation="merged", **settings):
    """Return the 95 features of a volume, or of a flat image taken as one slice."""
    in_slices = "-" in aggregation or image.ndim == 2
    image, mask = (own.reshape(-1, *own.shape[-2:]) for own in (image, mask))
    levels = to_levels(image, mask, **settings)
    top = max(levels.values(), default=1)
    block = product((0,) if in_slices else (-1, 0, 1), (-1, 0, 1), (-1, 0, 1))
    around = [step for step in block if any(step)]
    steps = [step for step in around if step > (0, 0, 0)]
    slices = [{point: level for point, level in levels.items() if point[0] == z} for z in range(len(image))]
    items = slices if aggregation.startswith("2d") else [levels]
    directed = [
        pair_features(item, own, top) + size_features(list(runs(item, own)), len(item) * len(own))[:16]
        for item in items
        for own in ([steps] if aggregation.endswith("merged") else [[step] for step in steps])
    ]
    others = [undirected_features(item, mask, around, in_slices) for item in items]
    return np.concatenate([mean_of_defined(directed), mean_of_defined(others)])
