import numpy as np
import pytest

from gputex.io.tables import joined_rows


@pytest.mark.parametrize("missing", ["nan", ""])
def test_every_float_is_written_as_repr_writes_it(random, missing):
    any_bits = random.integers(1 << 64, size=20_000, dtype=np.uint64).view(np.float64)
    powers = 10.0 ** np.arange(-20, 25)
    edges = [0, -0.0, np.inf, -np.inf, np.nan, 5e-324]
    edges += [*powers, *np.nextafter(powers, 0), *np.nextafter(powers, np.inf)]
    usual = random.normal(size=40_000) * 10.0 ** random.integers(-6, 18, 40_000)
    every_kind = np.concatenate([edges, any_bits, usual, usual.round(), usual.round(3), np.negative(edges)])
    values = np.resize(every_kind, (1500, 97))
    expected = [
        ",".join(missing if value != value else repr(value) for value in row).encode()
        for row in values.tolist()
    ]
    assert joined_rows(values, missing) == expected
    assert joined_rows(values[:3], missing) == expected[:3]
    assert joined_rows(np.tile(values[:9], (50, 1)), missing) == expected[:9] * 50
