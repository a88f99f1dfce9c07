"""One file for each defense."""

from p2prec.defenses.bounded import Bounded
from p2prec.defenses.bulyan import Bulyan
from p2prec.defenses.clip import Clip
from p2prec.defenses.clipped_gossip import ClippedGossip
from p2prec.defenses.fl_wbc import WhiteBloodCell
from p2prec.defenses.fltrust import FLTrust
from p2prec.defenses.geometric_median import GeometricMedian
from p2prec.defenses.item_krum import ItemKrum
from p2prec.defenses.krum import Krum, MultiKrum
from p2prec.defenses.local_dp import LocalDP
from p2prec.defenses.median import Median
from p2prec.defenses.pieck_regularizer import PieckRegularizer
from p2prec.defenses.trimmed_mean import TrimmedMean
from p2prec.defenses.ubar import UBAR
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
    "clipped-gossip": ClippedGossip,
    "geometric-median": GeometricMedian,
    "bulyan": Bulyan,
    "ubar": UBAR,
    "fltrust": FLTrust,
    "pieck-regularizer": PieckRegularizer,
    "local-dp": LocalDP,
}
