"""Every service, by name."""

from harnessd.sources.discourse.webhooks import DISCOURSE
from harnessd.sources.gitea.webhooks import GITEA
from harnessd.sources.github.webhooks import GITHUB
from harnessd.sources.redmine.webhooks import REDMINE

KINDS = {kind.name: kind for kind in (GITEA, GITHUB, REDMINE, DISCOURSE)}
