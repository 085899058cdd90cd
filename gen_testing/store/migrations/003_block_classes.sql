-- What format version 3 adds to run.db.

-- With search.block_classes, a block holds only these classes, as ranges. NULL: all chosen ones.
ALTER TABLE blocks ADD COLUMN classes TEXT;
