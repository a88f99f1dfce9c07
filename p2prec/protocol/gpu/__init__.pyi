from . import block as block
from . import clients as clients
from . import peers as peers
from . import sizes as sizes
