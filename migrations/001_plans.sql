-- Plans and sizings. The large values live apart, so that lists and filters read few pages.
CREATE TABLE plans (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT, -- the order of lists, and their cursor
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    status TEXT NOT NULL,                       -- never "running": after a crash that is "queued" again
    request_key TEXT NOT NULL,                  -- the same for one request under any fit and cost model
    model_version TEXT NOT NULL,
    calibration_reference TEXT NOT NULL,        -- as the spec wrote it; empty for none
    calibration_name TEXT NOT NULL,
    calibration_version INTEGER NOT NULL,
    calibration_hash TEXT NOT NULL,
    stale INTEGER NOT NULL,
    superseded_by TEXT NOT NULL,
    created_at_ms INTEGER NOT NULL,
    used_at_ms INTEGER NOT NULL,
    size_bytes INTEGER NOT NULL,
    labels TEXT NOT NULL,                       -- a JSON array
    summary TEXT NOT NULL                       -- a JSON object, for lists
) STRICT;

CREATE INDEX plans_by_kind ON plans (kind);
CREATE INDEX plans_by_status ON plans (kind, status);
CREATE INDEX plans_by_calibration ON plans (calibration_name, kind);
CREATE INDEX plans_by_request ON plans (request_key);
CREATE INDEX plans_by_use ON plans (used_at_ms);

CREATE TABLE plan_documents (
    plan INTEGER PRIMARY KEY REFERENCES plans ON DELETE CASCADE,
    spec TEXT NOT NULL,
    spec_warnings TEXT NOT NULL,
    result TEXT NOT NULL                        -- a JSON object; "{}" until it is finished
) STRICT;

CREATE TABLE plan_labels (
    label TEXT NOT NULL,
    plan INTEGER NOT NULL REFERENCES plans ON DELETE CASCADE,
    PRIMARY KEY (label, plan)
) STRICT, WITHOUT ROWID;

CREATE INDEX plan_labels_by_plan ON plan_labels (plan);

-- One row, so that eviction need not sum the table.
CREATE TABLE plan_totals (count INTEGER NOT NULL, size_bytes INTEGER NOT NULL) STRICT;
INSERT INTO plan_totals VALUES (0, 0);

CREATE TRIGGER plan_added AFTER INSERT ON plans BEGIN
    UPDATE plan_totals SET count = count + 1, size_bytes = size_bytes + new.size_bytes;
END;
CREATE TRIGGER plan_resized AFTER UPDATE OF size_bytes ON plans BEGIN
    UPDATE plan_totals SET size_bytes = size_bytes + new.size_bytes - old.size_bytes;
END;
CREATE TRIGGER plan_removed AFTER DELETE ON plans BEGIN
    UPDATE plan_totals SET count = count - 1, size_bytes = size_bytes - old.size_bytes;
END;

-- Written by the readiness check after a write has failed.
CREATE TABLE write_probe (id INTEGER PRIMARY KEY, filler BLOB NOT NULL) STRICT;
