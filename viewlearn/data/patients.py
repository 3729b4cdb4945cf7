"""The patients that DICOM headers name, as groups."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from viewlearn.data.groups import group_key
from viewlearn.data.listing import Entry


def with_patients(entries: list[Entry], patients: Sequence[str]) -> tuple[list[Entry], np.ndarray, list[str]]:
    """The entries with their PatientID as the group where they have none, (M, 2) rows of one patient, and notes.

    The pairs keep a patient together even where a table calls the patient by another name.
    """
    keys = {row: key for row, patient in enumerate(patients) if patient and (key := group_key(patient))}
    first = {key: row for row, key in reversed(keys.items())}
    if len(first) < 2:  # Anonymizers write one word into every file.
        notes = [f"Every DICOM file has the PatientID {patients[row]!r}: it is no group." for row in first.values()]
        return entries, np.empty((0, 2), int), notes if len(keys) > 1 else []
    named = [
        replace(entry, group=patients[row]) if row in keys and not group_key(entry.group) else entry
        for row, entry in enumerate(entries)
    ]
    pairs = np.array([(row, first[key]) for row, key in keys.items()])
    return named, pairs, [f"Patients, by the DICOM files' PatientID: {len(first):,}. --group none ignores it."]
