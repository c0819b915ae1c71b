-- Calibrations: what was uploaded to each, and every version that was fitted from it.
CREATE TABLE calibrations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    cluster TEXT NOT NULL,                 -- a job spec's "cluster"
    revision INTEGER NOT NULL,             -- counts the changes to what a fit reads
    created_at_ms INTEGER NOT NULL
) STRICT;

CREATE TABLE calibration_traces (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    calibration INTEGER NOT NULL REFERENCES calibrations ON DELETE CASCADE,
    id TEXT NOT NULL,                      -- a hash of what was read from it
    created_at_ms INTEGER NOT NULL,
    sample_count INTEGER NOT NULL,
    summary TEXT NOT NULL,                 -- a JSON object
    spec TEXT NOT NULL,                    -- of the profiled job; empty when not named
    serial_dimensions INTEGER NOT NULL,    -- bit i: that job ran dimension i with its overlap switched off
    UNIQUE (calibration, id)
) STRICT;

-- From "kind" on, the columns are the fields of a sample. Those that its kind lacks are NULL.
CREATE TABLE calibration_samples (
    sequence INTEGER PRIMARY KEY,
    trace INTEGER NOT NULL REFERENCES calibration_traces ON DELETE CASCADE,
    calibration INTEGER NOT NULL,
    link_domain TEXT,
    kind TEXT NOT NULL, origin TEXT NOT NULL, count REAL NOT NULL, time_s REAL,
    collective TEXT, bytes REAL, ranks INTEGER, nodes INTEGER, stride INTEGER, dimension TEXT, dimension_named INTEGER,
    total_s REAL, wait_s REAL, overlapped_s REAL,
    dtype TEXT, batch INTEGER, m INTEGER, n INTEGER, k INTEGER,
    seq_len INTEGER, kv_len INTEGER, heads INTEGER, kv_heads INTEGER, head_dim INTEGER, causal INTEGER, backward INTEGER,
    attention_s REAL, vector_s REAL
) STRICT;

CREATE INDEX calibration_samples_by_trace ON calibration_samples (trace);
CREATE INDEX calibration_samples_by_calibration ON calibration_samples (calibration);

CREATE TABLE calibration_runs (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    calibration INTEGER NOT NULL REFERENCES calibrations ON DELETE CASCADE,
    id TEXT NOT NULL,                      -- the user's, so not unique
    hash TEXT NOT NULL,                    -- of the document
    document TEXT NOT NULL,
    UNIQUE (calibration, hash)
) STRICT;

CREATE TABLE calibration_fits (
    calibration INTEGER NOT NULL REFERENCES calibrations ON DELETE CASCADE,
    version INTEGER NOT NULL,
    revision INTEGER NOT NULL,             -- of the calibration when the fit read it
    created_at_ms INTEGER NOT NULL,
    detached INTEGER NOT NULL,             -- imported without the samples and runs that it was fitted to
    document TEXT NOT NULL,                -- an export, but for its "version"
    UNIQUE (calibration, version)
) STRICT;
