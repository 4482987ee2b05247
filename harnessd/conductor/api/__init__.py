"""The conductor's Varlink interface."""

from asyncvarlink import VarlinkInterface

from harnessd.conductor.api.activity import ActivityMethods
from harnessd.conductor.api.base import NoParticipant, NotAParticipant
from harnessd.conductor.api.chat import ChatMethods
from harnessd.conductor.api.health import HealthMethods
from harnessd.conductor.api.hosts import HostMethods
from harnessd.conductor.api.operator import OperatorMethods
from harnessd.conductor.api.schedules import ScheduleMethods
from harnessd.ctl.client import CONDUCTOR


class ConductorInterface(
    ActivityMethods,
    OperatorMethods,
    ChatMethods,
    HealthMethods,
    HostMethods,
    ScheduleMethods,
    VarlinkInterface,
    name=CONDUCTOR,
):
    """Turns, approvals and chats. Whoever can open the socket is an operator."""

    errors = (NoParticipant, NotAParticipant)
