"""One file for each attack; `base` has the steps that several share."""

from p2prec.attacks.a_hum import HardUserMining
from p2prec.attacks.a_ra import RandomApproximation
from p2prec.attacks.cluster import ClusterAttack
from p2prec.attacks.explicit_boost import ExplicitBoost
from p2prec.attacks.fang import Fang
from p2prec.attacks.fedattack import FedAttack
from p2prec.attacks.gaussian import Gaussian
from p2prec.attacks.hub import Hub
from p2prec.attacks.label_flip import LabelFlip
from p2prec.attacks.lie import LittleIsEnough
from p2prec.attacks.membership import Membership
from p2prec.attacks.pamn import PAMN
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
    "hub": Hub,
    "label-flip": LabelFlip,
    "fedattack": FedAttack,
    "gaussian": Gaussian,
    "lie": LittleIsEnough,
    "fang": Fang,
    "cluster": ClusterAttack,
    "membership": Membership,
}
