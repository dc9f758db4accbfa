"""What the API takes and gives. docs/api.md is the prose."""

from faultwatch.app.schemas.administration import *
from faultwatch.app.schemas.alarms import *
from faultwatch.app.schemas.assets import *
from faultwatch.app.schemas.common import *
from faultwatch.app.schemas.readings import *
from faultwatch.app.schemas.report import *
from faultwatch.app.schemas.setup import *
from faultwatch.app.schemas.training import *
