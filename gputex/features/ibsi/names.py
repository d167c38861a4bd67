"""The standard's tags, and where each feature lies among the statistics that are computed for a matrix."""

from gputex.features.glcm.array import NAMES as GLCM_NAMES

HARALICK = GLCM_NAMES["haralick"]

NEED_VARIANCE = ("correlation", "imc1")
"""With a single level these statistics are 0 / 0, to which the standard gives no value."""

FURTHER = (
    *("joint_max", "joint_avg", "diff_avg", "inv_diff", "inv_diff_norm", "inv_diff_mom_norm", "inv_var"),
    *("auto_corr", "clust_shade", "clust_prom"),
)
"""A co-occurrence matrix has these statistics besides Haralick's."""

_OF_PAIRS = {
    **{"joint_max": "joint_max", "joint_avg": "joint_avg", "joint_var": "variance", "joint_entr": "entropy"},
    **{"diff_avg": "diff_avg", "diff_var": "difference_variance", "diff_entr": "difference_entropy"},
    **{"sum_avg": "sum_average", "sum_var": "sum_variance", "sum_entr": "sum_entropy", "energy": "asm"},
    **{"contrast": "contrast", "dissimilarity": "diff_avg", "inv_diff": "inv_diff"},
    **{"inv_diff_norm": "inv_diff_norm", "inv_diff_mom": "idm", "inv_diff_mom_norm": "inv_diff_mom_norm"},
    **{"inv_var": "inv_var", "corr": "correlation"},
    **{"auto_corr": "auto_corr", "clust_tend": "sum_variance", "clust_shade": "clust_shade"},
    **{"clust_prom": "clust_prom", "info_corr1": "imc1", "info_corr2": "imc2"},
}

_OF_SIZES = {
    "rlm": "sre lre lgre hgre srlge srhge lrlge lrhge glnu glnu_norm rlnu rlnu_norm r_perc gl_var rl_var rl_entr",
    "szm": "sze lze lgze hgze szlge szhge lzlge lzhge glnu glnu_norm zsnu zsnu_norm z_perc gl_var zs_var zs_entr",
    "dzm": "sde lde lgze hgze sdlge sdhge ldlge ldhge glnu glnu_norm zdnu zdnu_norm z_perc gl_var zd_var zd_entr",
    "ngl": "lde hde lgce hgce ldlge ldhge hdlge hdhge glnu glnu_norm dcnu dcnu_norm dc_perc gl_var dc_var dc_entr"
    " dc_energy",
}
"""Four matrices count something by level and size, and share their statistics. Only one has a use for the last."""

SIZE_STATISTICS = 17
TONES = ("coarseness", "contrast", "busyness", "complexity", "strength")

# Where each matrix's statistics begin.
RUNS = len(HARALICK) + len(FURTHER)
ZONES, DISTANCES, DEPENDENCE, TONE = (RUNS + k * SIZE_STATISTICS for k in range(1, 5))
STATISTICS = TONE + len(TONES)


def _by_size(family: str, first: int) -> dict[str, int]:
    return {f"{family}_{tag}": first + k for k, tag in enumerate(_OF_SIZES[family].split())}


PLACES = {
    **{f"cm_{tag}": (HARALICK + FURTHER).index(name) for tag, name in _OF_PAIRS.items()},
    **_by_size("rlm", RUNS),
    **_by_size("szm", ZONES),
    **_by_size("dzm", DISTANCES),
    **{f"ngt_{tag}": TONE + k for k, tag in enumerate(TONES)},
    **_by_size("ngl", DEPENDENCE),
}
"""Each feature, in the standard's order, has this place among the computed statistics."""
