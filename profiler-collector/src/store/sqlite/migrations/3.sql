-- Digests, and the count of batches that says whether one still holds.

CREATE TABLE digests (
    section INTEGER NOT NULL,
    first_minute INTEGER NOT NULL,
    digest INTEGER NOT NULL,
    family INTEGER NOT NULL,
    period INTEGER NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (section, first_minute, digest, family)
) STRICT;
CREATE INDEX digests_by_period ON digests (period, section);

-- By the minute in which batches start.
CREATE TABLE tallies (
    minute INTEGER NOT NULL,
    volume INTEGER NOT NULL,
    batches INTEGER NOT NULL,
    PRIMARY KEY (minute, volume)
) STRICT, WITHOUT ROWID;

INSERT INTO tallies SELECT start_ns / 60000000000, volume, count(*) FROM batches GROUP BY 1, 2;

CREATE TRIGGER tally_batch AFTER INSERT ON batches BEGIN
    INSERT INTO tallies VALUES (new.start_ns / 60000000000, new.volume, 1)
    ON CONFLICT DO UPDATE SET batches = batches + 1;
END;

CREATE TRIGGER untally_batch AFTER DELETE ON batches BEGIN
    UPDATE tallies SET batches = batches - 1
    WHERE minute = old.start_ns / 60000000000 AND volume = old.volume;
    DELETE FROM tallies
    WHERE minute = old.start_ns / 60000000000 AND volume = old.volume AND batches = 0;
END;
