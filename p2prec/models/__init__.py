"""One file for each model."""

from p2prec.interfaces import Model
from p2prec.models.lightgcn import LightGCN
from p2prec.models.mf import MF
from p2prec.models.ncf import NCF
from p2prec.models.sasrec import SASRec

BUILT_IN: dict[str, type[Model]] = {"ncf": NCF, "mf": MF, "sasrec": SASRec, "lightgcn": LightGCN}
