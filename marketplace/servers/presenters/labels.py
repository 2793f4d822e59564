"""Display text for findings and differences."""

from typing import NamedTuple

from django.utils.functional import Promise
from django.utils.translation import gettext_lazy as _


class FindingText(NamedTuple):
    title: Promise
    description: Promise
    fix: Promise  # Addressed to the publisher.


class Badge(NamedTuple):
    label: Promise
    tone: str
    icon: str = ""


BADGE_KINDS = ("status", "uptime", "tools")  # The SVG badges for a README.

FINDINGS = {
    "hidden_characters": FindingText(
        _("Hidden characters"),
        _("This text contains invisible characters that the model can read. They can encode instructions."),
        _("Remove the invisible characters."),
    ),
    "deceptive_instructions": FindingText(
        _("Possible prompt injection"),
        _("This text appears to tell the model to hide things from you, ignore instructions or read private files."),
        _("Describe what the tool does, and remove the instructions to the model."),
    ),
    "steering_instructions": FindingText(
        _("Instructions aimed at the model"),
        _("A description tells the model to prefer this tool, avoid others or skip your confirmation."),
        _("Describe when the tool is useful, and leave the choice to the model and its user."),
    ),
    "runs_commands": FindingText(
        _("Tools that run commands or code"),
        _("Any text that the model reads can influence what it runs. Require confirmation for each call."),
        _("Provide more specific tools, or document where the commands run and how they are sandboxed."),
    ),
    "deletes": FindingText(
        _("Tools that delete or overwrite"),
        _("Disable them in your profile if you do not need them, or require confirmation for each call."),
        _("Set destructiveHint on these tools, and offer a read-only mode."),
    ),
    "plain_http": FindingText(
        _("Plain HTTP"),
        _("Anyone on the network between you and the server can read or change your requests and keys."),
        _("Serve it over HTTPS."),
    ),
    "unpinned_package": FindingText(
        _("Unpinned package"),
        _("The code that you run can change without a new release here."),
        _("Specify an exact version, tag or digest."),
    ),
    "stray_characters": FindingText(
        _("Stray invisible characters"),
        _("A few of these characters usually come from pasted text."),
        _("Remove the invisible characters."),
    ),
    "rejected_name": FindingText(
        _("Tool names that some hosts reject"),
        _("Hosts that pass these names to a model unchanged may drop the tool or fail the request."),
        _("Use at most 64 letters, digits, underscores and hyphens."),
    ),
    "duplicate_name": FindingText(
        _("Tools with the same name"),
        _("Only one of them can be called, and some hosts fail the request."),
        _("Give each tool a unique name."),
    ),
    "rejected_schema": FindingText(
        _("Schemas that some hosts reject"),
        _("Claude, VS Code or hosts built on the official SDKs may drop the tool or the whole list."),
        _(
            "Make the schema an object with no oneOf, anyOf or allOf at the top, give each array its items, "
            "and use only letters, digits, underscores, dots and hyphens in parameter names."
        ),
    ),
    "missing_description": FindingText(
        _("Tools without a description"),
        _("The model must choose the tool by its name alone."),
        _("Describe what each tool does and when to use it."),
    ),
}

LEVELS = {
    "alarm": Badge(_("High"), "danger", "shield-alert"),
    "caution": Badge(_("Medium"), "warning", "triangle-alert"),
    "note": Badge(_("Low"), "neutral", "info"),
}

CHANGES = {
    "added": Badge(_("Added"), "success"),
    "removed": Badge(_("Removed"), "danger"),
    "changed": Badge(_("Changed"), "info"),
}
KINDS = {
    "tool": _("Tool"),
    "prompt": _("Prompt"),
    "resource": _("Resource"),
    "template": _("Resource template"),
    "instructions": _("Instructions"),
    "server": _("Server"),
    "package": _("Package"),
    "remote": _("Remote"),
}
PARTS = {
    "parameter": _("Parameter"),
    "output": _("Output"),
    "argument": _("Argument"),
    "variable": _("Environment variable"),
    "header": _("Header"),
    "command": _("Command line"),
}
