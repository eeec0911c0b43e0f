import shutil
import stat

import pytest

from tripmark.checking.provenance import descends_from, exported_precision, record_export

SIGNED, HALF, ENGINE, OTHER = (digit * 64 for digit in "abcd")


@pytest.fixture
def state(tmp_path):
    folder = tmp_path / "state"
    record_export(folder, source_sha256=SIGNED, result_sha256=HALF, precision="fp16")
    record_export(folder, source_sha256=HALF, result_sha256=ENGINE, precision="fp32")
    return folder


def test_a_chain_of_exports_leads_back_to_the_signed_file_at_its_coarsest_precision(state):
    assert all(descends_from(state, digest, SIGNED) for digest in (SIGNED, HALF, ENGINE))
    assert exported_precision(state, ENGINE, SIGNED) == "fp16"


def test_other_files_other_sources_and_circles_lead_nowhere(state):
    record_export(state, source_sha256=ENGINE, result_sha256=HALF, precision="fp16")
    assert not descends_from(state, OTHER, SIGNED)
    assert not descends_from(state, ENGINE, OTHER)
    assert not descends_from(state, SIGNED, ENGINE)


def test_a_renamed_edited_or_foreign_record_counts_for_nothing(state, tmp_path):
    genuine, forged = (state / "exports" / f"{digest}-{SIGNED}.json" for digest in (HALF, OTHER))
    shutil.copy(genuine, forged)
    assert not descends_from(state, OTHER, SIGNED)
    forged.write_text(genuine.read_text().replace(HALF, OTHER))
    assert not descends_from(state, OTHER, SIGNED)
    record_export(tmp_path / "foreign", source_sha256=SIGNED, result_sha256=OTHER, precision="fp16")
    shutil.copy(tmp_path / "foreign" / "exports" / forged.name, forged)
    assert not descends_from(state, OTHER, SIGNED)


def test_the_default_folder_is_made_by_the_first_record_and_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert not descends_from(None, HALF, SIGNED)
    assert not (tmp_path / "tripmark").exists()
    record_export(None, source_sha256=SIGNED, result_sha256=HALF, precision="fp16")
    assert descends_from(tmp_path / "tripmark", HALF, SIGNED)
    [record] = (tmp_path / "tripmark" / "exports").iterdir()
    assert stat.S_IMODE(record.stat().st_mode) == 0o600
