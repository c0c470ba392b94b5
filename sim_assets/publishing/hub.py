"""Publishing to the Hugging Face Hub. It is written against huggingface_hub 2.8.0, and has not yet run on the Hub.

An upload takes several commits, so `main` can be half a version. LeRobot reads the tag of its format instead, and
that is moved last, to a commit whose files have been compared with the version's.
"""

import glob
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.hf_api import RepoFile

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import FileRecord
from sim_assets.common.progress import Progress
from sim_assets.datasets.split import SUFFIX
from sim_assets.publishing.outgoing import Outgoing
from sim_assets.publishing.results import Arrival
from sim_assets.publishing.targets import Repository

_TYPE = "dataset"
_MARKERS = ".sim_assets/"
"""An empty file in here is named after the dataset that the repository is for."""
_OWN_FOLDERS = ("data/", "videos/", "images/", "meta/")
_ADVISED_FILES = 100_000


def push(target: Repository, versions: list[Outgoing], progress: Progress) -> list[Arrival]:
    """Publishes a dataset's version, and after it in `versions` any of its validation dataset, to `NAME.validation`."""
    if huggingface_hub.get_token() is None:
        raise SimAssetsError(f"{target}: there is no Hugging Face token. Set HF_TOKEN, or run `hf auth login`.")
    api = huggingface_hub.HfApi()
    repo_ids = [target.repo_id, target.repo_id + SUFFIX]
    pushes = [_Push(api, repo_id, version) for repo_id, version in zip(repo_ids, versions, strict=False)]
    with _explaining(target):
        for repository in pushes:
            repository.claim()
        arrivals = []
        for done, repository in enumerate(pushes):
            progress(f"Publishing {repository.version.record.name}", done, len(pushes))
            arrivals.append(repository.upload())
        for repository in reversed(pushes):
            repository.move_format_tag()
    return arrivals


class _Push:
    """One version and its repository."""

    def __init__(self, api: huggingface_hub.HfApi, repo_id: str, version: Outgoing) -> None:
        self.version = version
        self._api = api
        self._repo_id = repo_id
        self._address = str(Repository(repo_id))
        # LeRobot takes any tag that parses as a version number, such as `v0002`, for a format.
        self._tag = f"build-{version.label.removeprefix('v')}"

    def claim(self) -> None:
        """Makes the repository, as a private one. Refuses one that holds anything but this dataset."""
        self._api.create_repo(self._repo_id, repo_type=_TYPE, private=True, exist_ok=True)
        names = self._tree("main").keys() - {".gitattributes"}
        marker = _MARKERS + self.version.record.name
        if marker in names:
            return
        if names:
            raise SimAssetsError(
                f"{self._address}: holds files that are not those of the dataset {self.version.record.name}, such "
                f"as {min(names)}, so it is left alone. Name a new or empty repository."
            )
        self._api.upload_file(
            path_or_fileobj=b"",
            path_in_repo=marker,
            repo_id=self._repo_id,
            repo_type=_TYPE,
            commit_message=f"Reserve for the dataset {self.version.record.name}",
        )

    def upload(self) -> Arrival:
        """Brings `main` to the version, and gives the version its own tag."""
        version = self.version
        branches = self._api.list_repo_refs(self._repo_id, repo_type=_TYPE).branches
        commit = next(branch.target_commit for branch in branches if branch.name == "main")
        tree = self._tree(commit)
        changed = self._changed(tree)
        stale = self._stale(tree)
        if changed or stale:
            commit = self._api.upload_folder(
                repo_id=self._repo_id,
                repo_type=_TYPE,
                folder_path=version.root,
                commit_message=f"Publish {version.record.name} {version.record.version}",
                ignore_patterns=[glob.escape(name) for name in version.strays],
                delete_patterns=[f"{folder}*" for folder in _OWN_FOLDERS],
            ).oid
            if not self._is_whole(commit):
                raise SimAssetsError(
                    f"{self._address}: does not hold the version after the upload, so no tag is moved. Someone else "
                    "may be pushing there, or a file is damaged. Run `sim-assets verify`, and publish again."
                )
        self._api.create_tag(self._repo_id, tag=self._tag, revision=commit, repo_type=_TYPE, exist_ok=True)
        known = {file.lfs.sha256 for file in tree.values() if file.lfs}
        uploaded = [version.files[name].size for name in changed if version.files[name].sha256 not in known]
        warnings = []
        if len(version.files) > _ADVISED_FILES:
            warnings.append(f"{self._address}: the Hub advises under {_ADVISED_FILES:,} files. Use `layout: packed`.")
        return Arrival(
            path=f"{self._address}@{self._tag}",
            uploaded=len(uploaded),
            uploaded_bytes=sum(uploaded),
            reused=len(changed) - len(uploaded),
            warnings=warnings,
        )

    def move_format_tag(self) -> None:
        """The Hub cannot move a tag, so for an instant there is none, and LeRobot says so."""
        tag = self.version.record.format
        if any(ref.name == tag for ref in self._api.list_repo_refs(self._repo_id, repo_type=_TYPE).tags):
            if self._is_whole(tag):
                return
            self._api.delete_tag(self._repo_id, tag=tag, repo_type=_TYPE)
        self._api.create_tag(self._repo_id, tag=tag, revision=self._tag, repo_type=_TYPE)

    def _tree(self, revision: str) -> dict[str, RepoFile]:
        entries = self._api.list_repo_tree(self._repo_id, recursive=True, revision=revision, repo_type=_TYPE)
        return {entry.path: entry for entry in entries if isinstance(entry, RepoFile)}

    def _is_whole(self, revision: str) -> bool:
        tree = self._tree(revision)
        return not self._changed(tree) and not self._stale(tree)

    def _changed(self, tree: dict[str, RepoFile]) -> list[str]:
        return [
            name
            for name, record in self.version.files.items()
            if name not in tree or not _is_same(tree[name], self.version.root / name, record)
        ]

    def _stale(self, tree: dict[str, RepoFile]) -> list[str]:
        return [name for name in tree if name.startswith(_OWN_FOLDERS) and name not in self.version.files]


def _is_same(remote: RepoFile, path: Path, record: FileRecord) -> bool:
    """The Hub gives a large file's SHA-256, and of a small one only its id in git."""
    if remote.size != record.size:
        return False
    if remote.lfs is not None:
        return remote.lfs.sha256 == record.sha256
    data = path.read_bytes()
    blob_id = hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()
    return remote.blob_id == blob_id and hashlib.sha256(data).hexdigest() == record.sha256


@contextmanager
def _explaining(target: Repository) -> Iterator[None]:
    """The client's own messages can hold the endpoint and signed addresses, so none is passed on."""
    resume = "Publish again: what has arrived is kept."
    try:
        yield
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        remedy = "Check that the token may write there." if status in (401, 403, 404) else resume
        raise SimAssetsError(f"{target}: the Hub answered {status}. {remedy}") from None
    except errors.OfflineModeIsEnabled:
        raise SimAssetsError(f"{target}: cannot be reached while HF_HUB_OFFLINE is set. Unset it.") from None
    except errors.HFValidationError:
        raise SimAssetsError(f"{target}: the Hub does not take that name, or it with `{SUFFIX}`. Shorten it.") from None
    except (errors.HTTPError, OSError, RuntimeError) as error:  # what hf_xet raises is of built-in kinds
        raise SimAssetsError(
            f"{target}: the upload failed ({type(error).__name__}). Check the network and the token. {resume}"
        ) from None
