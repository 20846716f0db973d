import pytest
from botocore.exceptions import ClientError, EndpointConnectionError

from trackfleet.errors import JobStoppedError
from trackfleet.io import retries


def reply(code, status):
    """As s3fs raises it: an OSError caused by the store's answer."""
    error = OSError(code)
    error.__cause__ = ClientError(
        {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}, "GetObject"
    )
    return error


@pytest.fixture
def pauses(monkeypatch):
    pauses = []
    monkeypatch.setattr(retries.time, "sleep", pauses.append)
    monkeypatch.setattr(retries, "_last_passing_fault", retries._last_passing_fault)
    return pauses


def request_after(errors, patience=120):
    def request():
        if errors:
            raise errors.pop(0)
        return "data"

    return retries.with_retries("s3://bucket/key", request, patience)


def test_passing_faults_are_waited_out_with_back_off(pauses):
    faults = [reply("SlowDown", 503), reply("InternalError", 500), EndpointConnectionError(endpoint_url="x")]
    assert request_after([*faults, TimeoutError(), ConnectionResetError()]) == "data"
    assert pauses == sorted(pauses)
    assert (len(pauses), retries.is_waiting_for_store()) == (5, True)


@pytest.mark.parametrize(
    ("error", "outcome", "message"),
    [
        (reply("ExpiredToken", 400), JobStoppedError, "credentials"),
        (reply("AccessDenied", 403), OSError, "AccessDenied"),
        (ValueError("Invalid bucket name"), OSError, "Invalid bucket name"),
    ],
)
def test_other_faults_are_not_repeated(pauses, error, outcome, message):
    with pytest.raises(outcome, match=message):
        request_after([error])
    assert pauses == []


def test_a_store_that_stays_away_stops_the_job():
    with pytest.raises(JobStoppedError, match="out of reach"):
        request_after([TimeoutError()], patience=0)
