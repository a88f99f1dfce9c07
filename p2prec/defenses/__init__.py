"""One file for each defense."""

from p2prec.defenses.bounded import Bounded
from p2prec.defenses.clip import Clip
from p2prec.defenses.fl_wbc import WhiteBloodCell
from p2prec.defenses.item_krum import ItemKrum
from p2prec.defenses.krum import Krum, MultiKrum
from p2prec.defenses.median import Median
from p2prec.defenses.trimmed_mean import TrimmedMean
from p2prec.defenses.ucsu import UCSU
from p2prec.defenses.union import Union
from p2prec.interfaces import Defense

BUILT_IN: dict[str, type[Defense]] = {
    "median": Median,
    "trimmed-mean": TrimmedMean,
    "item-krum": ItemKrum,
    "krum": Krum,
    "multi-krum": MultiKrum,
    "clip": Clip,
    "ucsu": UCSU,
    "fl-wbc": WhiteBloodCell,
    "union": Union,
    "bounded": Bounded,
}
