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
        wanted = f"{requirement.name}{requirement.specifier}"
        try:
            installed = metadata.version(requirement.name)
        except metadata.PackageNotFoundError:
            problem = f"{requirement.name}, which is not installed"
        else:
            if requirement.specifier.contains(installed, prereleases=True):
                continue
            problem = f"{wanted}, and {installed} is installed"
        # Not `pip install planfirst[extra]`: in the wrong environment, that would fetch whatever PyPI has of our name.
        raise InputError(
            f"{purpose} needs {problem}. It comes with the extra planfirst[{extra}]. "
            f'In the checkout, run: pip install ".[{extra}]". With no checkout, run: pip install "{wanted}"'
        )
