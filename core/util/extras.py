"""Check that an optional part of the install is there."""

from importlib import metadata

from packaging.requirements import Requirement

from planfirst.errors import InputError


def require_extra(extra: str, purpose: str) -> None:
    """Raise an `InputError` that gives the install command, unless the extra's packages are installed.

    Versions count too: langchain-mcp-adapters installs an `mcp` that is too old.
    """
    for requirement in map(Requirement, metadata.requires("planfirst") or []):
        if not (requirement.marker and requirement.marker.evaluate({"extra": extra})):
            continue
        try:
            installed = metadata.version(requirement.name)
        except metadata.PackageNotFoundError:
            problem = f"{requirement.name}, which is not installed"
        else:
            if requirement.specifier.contains(installed, prereleases=True):
                continue
            problem = f"{requirement.name}{requirement.specifier}, and {installed} is installed"
        raise InputError(f'{purpose} needs {problem}. Run: pip install "planfirst[{extra}]"')
