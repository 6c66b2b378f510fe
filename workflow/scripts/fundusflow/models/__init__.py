"""Grade new photographs with a model directory, and adapt one to a new camera."""

from fundusflow.models.cases import Case, cases_of
from fundusflow.models.grade import Grade
from fundusflow.models.model import Model
from fundusflow.models.status import Status, StatusKind

__all__ = ["Case", "Grade", "Model", "Status", "StatusKind", "cases_of"]
