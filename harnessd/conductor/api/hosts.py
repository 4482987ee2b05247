"""The hosts that people have allowed for a project."""

from asyncvarlink import varlinkmethod

from harnessd.conductor.api.base import Methods, acting, checked_id
from harnessd.errors import HarnessError
from harnessd.store import audit, grants
from harnessd.store.grants import ProjectGrant


class HostMethods(Methods):
    @varlinkmethod(return_parameter="grants")
    def Hosts(self) -> list[ProjectGrant]:
        with self._db.read() as connection:
            return grants.listed(connection)

    @varlinkmethod(return_parameter="grant")
    async def RevokeHost(self, *, grant: int, participant: str | None = None) -> ProjectGrant:
        """A running turn that has used the host keeps it until it ends."""
        actor = acting(participant)
        async with self._db.write() as connection:
            if not (found := grants.revoke(connection, checked_id(grant))):
                raise HarnessError(f"there is no allowed host {grant}", "See: harnessctl hosts")
            audit.record(connection, "host.revoked", project=found.project, host=found.text, **actor.fields)
            return found
