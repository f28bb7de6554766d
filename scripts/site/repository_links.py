"""A MkDocs hook that makes one link work both on a repository host and in the site.

A file outside docs/ that a page links to becomes a page under repository/, and headings get the
anchors that GitHub and GitLab give them.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
COPIES = "repository/"
RELATIVE_LINK = re.compile(r"(?<=\]\()[^():#\s]+(?=[#)])")


def on_config(config: MkDocsConfig) -> None:
    config.mdx_configs["toc"]["slugify"] = anchor_of


def anchor_of(heading: str, separator: str) -> str:
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", separator)


def on_files(files: Files, config: MkDocsConfig) -> None:
    # README.md is among them so that its links are checked too.
    unread = ["README.md", *(f"docs/{file.src_uri}" for file in files.documentation_pages())]
    while unread:
        path = unread.pop()
        if not path.startswith("docs/") and files.get_file_from_path(in_site(path)):
            continue
        text = (ROOT / path).read_text(encoding="utf-8")
        if path.endswith(".md"):
            # A target that is missing is left for MkDocs to report.
            targets = (resolve(path, link) for link in RELATIVE_LINK.findall(text))
            unread += [to for to in targets if not to.startswith("docs/") and (ROOT / to).is_file()]
        else:
            language = "python" if path.endswith(".py") else "text"
            text = f"# `{path}`\n\n````{language}\n{text}````\n"
        if not path.startswith("docs/"):
            unlisted = InclusionLevel.NOT_IN_NAV
            files.append(File.generated(config, in_site(path), content=text, inclusion=unlisted))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    uri = page.file.src_uri
    path = uri.removeprefix(COPIES) if uri.startswith(COPIES) else f"docs/{uri}"
    if not (ROOT / path).is_file():
        return markdown  # A listing of source code, in which `a[0](b)` is no link.
    folder = posixpath.dirname(uri) or "."
    return RELATIVE_LINK.sub(
        lambda link: posixpath.relpath(in_site(resolve(path, link[0])), folder), markdown
    )


def resolve(page: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def in_site(path: str) -> str:
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"{COPIES}{path.removesuffix('.md')}.md"
