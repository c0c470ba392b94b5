import pytest

from sim_assets.common.fingerprint import FileRecord, digest, digest_with_items


@pytest.mark.parametrize("items", [[], [[]], [("é]]", [("top", FileRecord(3, "ab"))]), {"b": 1, "a": None}]])
def test_streamed_items_leave_a_fingerprint_as_it_was(items):
    assert digest_with_items("layout", None, items=iter(items)) == digest("layout", None, items)
