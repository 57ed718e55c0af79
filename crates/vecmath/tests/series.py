"""Prints the tables of `elementary.rs` and `normal.rs`. It needs mpmath."""

import mpmath as mp

mp.mp.dps = 60


def scaled_tail(t):
    if t == 1:
        return 1 / mp.sqrt(2 * mp.pi)
    z = 5 * (1 + t) / (1 - t)
    return (z + 5) * mp.exp(z * z / 2) * mp.ncdf(-z)


half = mp.log(2) / 2
widest = ((mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)) ** 2
for name, function, interval, terms in [
    ("EXP_SERIES", lambda r: (mp.exp(r) - 1 - r) / r**2, [-half, half], 10),
    ("ATANH_SERIES", lambda u: (2 * mp.atanh(mp.sqrt(u)) / mp.sqrt(u) - 2) / u, [0, widest], 7),
    ("TAIL_SERIES", scaled_tail, [-1, 1], 22),
]:
    print(name, [float(term) for term in mp.chebyfit(function, interval, terms)])
