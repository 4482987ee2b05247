"""What an event calls for. The receiver decides on arrival, and the conductor again with all it knows."""

from collections.abc import Callable
from fnmatch import fnmatchcase

from harnessd.config import Config
from harnessd.config.sources import Action, Rule, Source
from harnessd.sources.mentions import mentions
from harnessd.store.event import APPROVED, Account, Decision, Event

OWN_ACCOUNT = "from the agent's own account"
NOT_ADDRESSED = "not addressed to the agent"


class Policy:
    """One service's settings, applied to its events."""

    def __init__(self, name: str, config: Config) -> None:
        events = config.events
        self._config = config
        self.settings = events.sources().get(name, Source())
        self.presumed_account = _presumed_account(self.settings)
        self._name = name
        self._rules = [rule for rule in events.rules if rule.source in (None, name)]
        lists = {name: each.actors for name, each in config.projects.items() if each.actors is not None}
        self._actors_by_project = {
            project: {str(actor).strip().lstrip("@").lower() for actor in actors} - {""}
            for project, actors in (lists | {"": self.settings.actors}).items()
        }

    def decide(self, event: Event, account: Account | None, is_engaged: Callable[[Event], bool]) -> Decision:
        """`is_engaged` says whether the agent is already working on the event's subject."""
        account = account or self.presumed_account
        if account and account.did(event):
            return Decision("ignore", OWN_ACCOUNT)
        rule = self._deciding_rule(event)
        if event.head and event.number is None and not rule:
            return Decision("ignore", "it is news from CI, which at most makes the conductor read the checks")
        is_trusted = self.trusts(event)
        if event.actor and not is_trusted:
            return Decision("ignore", self._why_untrusted(event))
        action = rule.action if rule and rule.action else _built_in_action(event)
        if action == "ignore":
            return Decision(action, "a rule ignores it" if rule else "this kind of event starts no turn")
        if not is_trusted:
            return Decision("ignore", "it names no actor")
        if not rule and hands_over_pull(event) and not (account and account.is_among(_named(event))):
            return Decision("ignore", NOT_ADDRESSED)
        # A label that a rule maps to an action is a way to address the agent; and a push cannot address it.
        by_rule = rule is not None and (rule.label is not None or event.number is None)
        if not self.filters(account) or by_rule or self._addresses(event, account, is_engaged):
            return Decision(action)
        return Decision("ignore", NOT_ADDRESSED)

    def concerns_conductor(self, event: Event, decision: Decision) -> bool:
        """Beside starting turns, the conductor tracks what ends its work, and fills in what payloads omit."""
        if decision.action != "ignore" or event.closed or event.displaced or event.check_ended:
            return True
        if event.verb in ("unassigned", "pushed") or event.moved:
            return True
        incomplete = event.verb == "reviewed" or event.private is None
        return (incomplete and decision.reason == NOT_ADDRESSED) or self.lacks_login(event)

    def is_bare_approval(self, event: Event) -> bool:
        """Whether it says nothing, and no rule asks for a turn. Only the API shows a review's line comments."""
        is_bare = event.verdict == APPROVED and not (event.text.strip() or event.threads)
        return is_bare and not self._deciding_rule(event)

    def engages(self, event: Event, decision: Decision, account: Account | None) -> bool:
        """Whether the rest of this subject counts as addressed, even before the conductor has seen this."""
        return decision.action != "ignore" and self.filters(account) and event.private is not None

    def filters(self, account: Account | None) -> bool:
        """Whether only what is addressed to the agent starts a turn."""
        return self.settings.act_on == "addressed" and bool(account or self.settings.mention)

    def trusts(self, event: Event) -> bool:
        if event.is_finding:
            return bool(self._actors(event))  # it carries on work that an actor asked for
        # Redmine allows a login of digits, which must not pass for somebody else's id.
        login = "" if event.user_id and event.login.isdigit() else event.login.lower()
        return not self._actors(event).isdisjoint(("*", login, event.user_id))

    def names(self, event: Event, login: str) -> bool:
        """Whether this person is an actor by name, and not merely because anyone is."""
        return login.lower() in self._actors(event)

    def lacks_login(self, event: Event) -> bool:
        """Redmine 7 sends no login, so the API must say whether this actor is among those listed."""
        if event.login or not event.user_id or self.trusts(event):
            return False
        return not all(actor.isdigit() for actor in self._actors(event))

    def rules_for(self, event: Event) -> list[Rule]:
        return [rule for rule in self._rules if _applies(rule, event)]

    def task_class(self, event: Event, class_field: str) -> str:
        """The issue's own field, else the first rule that names one, else its project's. Empty for the default."""
        ruled = (rule.task_class for rule in self.rules_for(event) if rule.task_class)
        project = self._config.projects.get(self.project(event))
        return event.field(class_field) or next(ruled, project.task_class if project else "")

    def project(self, event: Event) -> str:
        return self._config.project_for(self._name, event.repo)

    def _deciding_rule(self, event: Event) -> Rule | None:
        for rule in self._rules:
            if rule.action and _applies(rule, event):
                return rule
        return None

    def _actors(self, event: Event) -> set[str]:
        return self._actors_by_project.get(self.project(event), self._actors_by_project[""])

    def _why_untrusted(self, event: Event) -> str:
        project = self.project(event)
        section = (
            f"projects.{project}"
            if project and project in self._actors_by_project
            else f"events.{self._name}"
        )
        reason = f"the actor is not in [{section}] actors"
        return f"{reason} (user id {event.user_id})" if event.user_id else reason

    def _addresses(self, event: Event, account: Account | None, is_engaged: Callable[[Event], bool]) -> bool:
        # People mention a GitHub App by its name, without the suffix of its login.
        mention = self.settings.mention or f"@{account.login.removesuffix('[bot]') if account else ''}"
        if mentions(event.text, mention):
            return True
        if account and account.is_among(_named(event)):
            return True
        if event.verb in ("assigned", "review_requested") and not event.text:
            return False  # it went to somebody else
        if event.verb not in ("commented", "reviewed") and mentions(
            f"{event.title}\n{event.description}", mention
        ):
            return True
        return bool(account and account.is_among((event.author_id or event.author,))) or is_engaged(event)


def hands_over_pull(event: Event) -> bool:
    """Whether it assigns a pull request to somebody, or asks for their review."""
    return event.is_pull and event.verb in ("assigned", "review_requested")


def _presumed_account(settings: Source) -> Account | None:
    """With no token to ask, a mention such as "@agent" names the account."""
    mention = (settings.mention or "").strip()
    return Account(mention[1:]) if mention.startswith("@") and not settings.token else None


def _named(event: Event) -> tuple[str, ...]:
    """A request for a team's review names nobody."""
    return (event.assignee,) if event.assignee or event.verb == "review_requested" else event.assignees


def _applies(rule: Rule, event: Event) -> bool:
    labelled = rule.label is None or rule.label.lower() in map(str.lower, event.labels)
    return labelled and fnmatchcase(event.kind, rule.kind)


def _built_in_action(event: Event) -> Action:
    if event.verb in ("commented", "reviewed") or event.is_finding:
        return "respond_turn"
    if event.is_pull:
        is_step = event.verb in ("opened", "readied", "merged") or (
            event.verb == "pushed" and not event.draft
        )
        return "pipeline_step" if is_step or (hands_over_pull(event) and not event.closed) else "ignore"
    return "dispatch_turn" if event.verb in ("opened", "assigned", "reopened") else "ignore"
