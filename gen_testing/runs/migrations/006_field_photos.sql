-- What format version 6 adds to run.db.

-- The field photos of a scan, and the labelled photos on which its text referee was checked.
CREATE TABLE field (
    seed                INTEGER UNIQUE,  -- NULL for a photo of data.path
    block               INTEGER REFERENCES blocks ON DELETE CASCADE,
    file                TEXT NOT NULL,
    sha256              TEXT NOT NULL,
    unit                INTEGER,         -- NULL until the scan is finished
    label               INTEGER,         -- the user's
    answers             TEXT NOT NULL,   -- JSON: the classifier's, for each way that it may be fed
    confidence          REAL NOT NULL,
    referee_class       INTEGER,
    referee_probability REAL,            -- that this class is right
    features            BLOB,            -- the referee's, as little-endian float16
    attributes          BLOB NOT NULL,
    columns             TEXT NOT NULL,   -- JSON: the other cells of its row in the user's table
    image               TEXT REFERENCES images  -- if it is misread, or among the first field photos
);

-- The words by which field photos are described.
CREATE TABLE terms (
    term     TEXT NOT NULL,  -- JSON
    features BLOB NOT NULL
);

ALTER TABLE untouched ADD COLUMN image TEXT REFERENCES images;  -- of some misread photos
ALTER TABLE photos ADD COLUMN columns TEXT;
