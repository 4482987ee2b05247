"""Where a turn from a tracker works. What it can read there, the readers of its answer may see."""

from dataclasses import replace
from pathlib import Path

from harnessd.agent.workspace import Workspace
from harnessd.conductor.engine.workspaces import chosen_directory, workspace_in
from harnessd.conductor.trackers.links import Link
from harnessd.config import Config
from harnessd.store.conversations import Conversation
from harnessd.store.event import Event, Work, subject_id


def in_checkout(config: Config, link: Link, event: Event, directory: Path) -> Workspace:
    repository = subject_id(event.source, event.site, event.repo, None)
    workspace = Workspace.of(config, directory, link.policy.project(event), place=repository)
    is_own = bool(link.account and link.account.is_among((event.author,)))
    by_stranger = event.is_pull and not is_own and not link.policy.names(event, event.author)
    return replace(workspace, trusted=not by_stranger)


def without_checkout(config: Config, link: Link, work: Work, conversation: Conversation) -> Workspace:
    event, name = work.event, link.policy.project(work.event)
    project = config.projects.get(name)
    directory = project.dir if project and project.dir else chosen_directory(config)
    is_posted = link.answers(event) and not work.unchecked
    if is_posted and not (project and project.dir and event.source in project.sources):
        directory = None
    # What a private turn leaves there, a public one could read.
    is_public = any(each.sources and each.dir == directory for each in config.projects.values())
    if is_public and (event.private or event.restricted or work.unchecked):
        directory = None
    return workspace_in(config, conversation, directory, name)
