"""One file for each attack; `base` has the steps that several share."""

from p2prec.attacks.a_hum import HardUserMining
from p2prec.attacks.a_ra import RandomApproximation
from p2prec.attacks.bandwagon import Bandwagon
from p2prec.attacks.cluster import ClusterAttack
from p2prec.attacks.explicit_boost import ExplicitBoost
from p2prec.attacks.fan import HonestFan
from p2prec.attacks.fang import Fang
from p2prec.attacks.fedattack import FedAttack
from p2prec.attacks.fedrecattack import FedRecAttack
from p2prec.attacks.gaussian import Gaussian
from p2prec.attacks.hub import Hub
from p2prec.attacks.ipm import InnerProductManipulation
from p2prec.attacks.label_flip import LabelFlip
from p2prec.attacks.lie import LittleIsEnough
from p2prec.attacks.membership import Membership
from p2prec.attacks.min_max import MinMax
from p2prec.attacks.pamn import PAMN
from p2prec.attacks.pieck import PIECK
from p2prec.attacks.pipattack import PipAttack
from p2prec.attacks.poisonfrs import PoisonFRS
from p2prec.attacks.popular import Popular
from p2prec.attacks.psmu import PSMU
from p2prec.attacks.random_ratings import RandomRatings
from p2prec.interfaces import Attack

BUILT_IN: dict[str, type[Attack]] = {
    "random": RandomRatings,
    "explicit-boost": ExplicitBoost,
    "psmu": PSMU,
    "pamn": PAMN,
    "a-ra": RandomApproximation,
    "a-hum": HardUserMining,
    "bandwagon": Bandwagon,
    "popular": Popular,
    "fedrecattack": FedRecAttack,
    "pipattack": PipAttack,
    "pieck": PIECK,
    "poisonfrs": PoisonFRS,
    "fan": HonestFan,
    "hub": Hub,
    "label-flip": LabelFlip,
    "fedattack": FedAttack,
    "gaussian": Gaussian,
    "lie": LittleIsEnough,
    "fang": Fang,
    "cluster": ClusterAttack,
    "min-max": MinMax,
    "ipm": InnerProductManipulation,
    "membership": Membership,
}
