"""`HfApi` over repositories in memory. It is no evidence of how the Hub itself behaves.

Every call is held to the real signature. `upload_folder` and `upload_file` are huggingface_hub's own code, down to
`create_commit`, so its patterns choose what is added and deleted. The rest follows `hf_api.py` of 2.8.0.
"""

import hashlib
from dataclasses import dataclass, field
from functools import partial
from unittest.mock import create_autospec

import httpx2
from huggingface_hub import CommitInfo, CommitOperationDelete, GitRefInfo, GitRefs, HfApi
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.hf_api import RepoFile, RepoFolder
from huggingface_hub.utils import validate_repo_id

_REAL = ("upload_folder", "upload_file", "_prepare_folder_deletions", "_prepare_upload_folder_additions")
_IMITATED = (
    "create_repo",
    "create_commit",
    "create_tag",
    "delete_tag",
    "list_repo_files",
    "list_repo_refs",
    "list_repo_tree",
)


def http_error(status):
    request = httpx2.Request("POST", "http://127.0.0.1/hunter2")
    return HfHubHTTPError(f"{status} for {request.url}", response=httpx2.Response(status, request=request))


@dataclass
class Repo:
    private: bool
    commits: list = field(default_factory=lambda: [{".gitattributes": b"*.mp4 filter=lfs"}])
    tags: dict = field(default_factory=dict)

    def number(self, revision):
        if revision in (None, "main"):
            return len(self.commits) - 1
        return self.tags[revision] if revision in self.tags else int(revision)

    def at(self, revision):
        return self.commits[self.number(revision)]


class Hub:
    def __init__(self):
        self.repos = {}
        self.after_commit = lambda repo: None
        self.api = create_autospec(HfApi, instance=True)
        for name in _REAL:
            getattr(self.api, name).side_effect = partial(getattr(HfApi, name), self.api)
        for name in _IMITATED:
            getattr(self.api, name).side_effect = getattr(self, name)

    def create_repo(self, repo_id, *, repo_type, private, exist_ok):
        validate_repo_id(repo_id)
        if (repo_type, repo_id) in self.repos and not exist_ok:
            raise http_error(409)
        self.repos.setdefault((repo_type, repo_id), Repo(private))

    def create_commit(self, repo_id, operations, *, repo_type, **unused):
        """In two commits, as a large upload is."""
        repo = self.repos[repo_type, repo_id]
        half = len(operations) // 2
        for batch in (operations[:half], operations[half:]):
            files = dict(repo.at("main"))
            for operation in batch:
                if isinstance(operation, CommitOperationDelete):
                    del files[operation.path_in_repo]
                else:
                    with operation.as_file() as file:
                        files[operation.path_in_repo] = file.read()
            repo.commits.append(files)
            self.after_commit(repo)
        oid = str(repo.number("main"))
        return CommitInfo(f"https://huggingface.co/datasets/{repo_id}/commit/{oid}", "", "", oid)

    def create_tag(self, repo_id, *, tag, revision, repo_type, exist_ok=False):
        repo = self.repos[repo_type, repo_id]
        if tag in repo.tags and not exist_ok:
            raise http_error(409)
        repo.tags.setdefault(tag, repo.number(revision))

    def delete_tag(self, repo_id, *, tag, repo_type):
        if self.repos[repo_type, repo_id].tags.pop(tag, None) is None:
            raise http_error(404)

    def list_repo_files(self, repo_id, *, revision, repo_type, token):
        return list(self.repos[repo_type, repo_id].at(revision))

    def list_repo_refs(self, repo_id, *, repo_type):
        repo = self.repos[repo_type, repo_id]
        main = GitRefInfo("main", "refs/heads/main", str(repo.number("main")))
        return GitRefs([main], [], [GitRefInfo(tag, f"refs/tags/{tag}", str(at)) for tag, at in repo.tags.items()])

    def list_repo_tree(self, repo_id, *, recursive, revision, repo_type):
        assert recursive
        for name, data in self.repos[repo_type, repo_id].at(revision).items():
            if "/" in name:
                yield RepoFolder(path=name.rpartition("/")[0], oid="0")
            if name.endswith((".mp4", ".parquet", ".jpg")):
                lfs = {"size": len(data), "oid": hashlib.sha256(data).hexdigest(), "pointerSize": 130}
                yield RepoFile(path=name, size=len(data), oid="of the pointer", lfs=lfs)
            else:
                yield RepoFile(path=name, size=len(data), oid=hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest())
