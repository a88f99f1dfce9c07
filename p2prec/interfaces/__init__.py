"""What a method defines, and what it is given. This lies below the methods and the engine."""

from p2prec.interfaces.attack import Adversary, Attack, Rehearsal
from p2prec.interfaces.defense import Defense
from p2prec.interfaces.method import Method
from p2prec.interfaces.model import Local, Model, Pairs
from p2prec.interfaces.neighbor_rule import NeighborRule, Profile, Roster
from p2prec.interfaces.peer import Peer
from p2prec.interfaces.search import Candidates
from p2prec.messages.gradient import Gradient
from p2prec.messages.inbox import Inbox

__all__ = [
    "Adversary",
    "Attack",
    "Candidates",
    "Defense",
    "Gradient",
    "Inbox",
    "Local",
    "Method",
    "Model",
    "NeighborRule",
    "Pairs",
    "Peer",
    "Profile",
    "Rehearsal",
    "Roster",
]
