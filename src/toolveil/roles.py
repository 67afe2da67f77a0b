"""What an access key may do."""

from enum import StrEnum


class Role(StrEnum):
    REDACT = "redact"
    RESTORE = "restore"
    REVIEWER = "reviewer"
    AUDITOR = "auditor"
    APPROVER = "approver"
