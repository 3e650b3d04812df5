CREATE TABLE halfway_entries (
    key   bytea PRIMARY KEY,
    value bytea NOT NULL
) WITH (
    -- Most rows are messages that are deleted soon: vacuum early and at full speed.
    autovacuum_vacuum_scale_factor = 0.05,
    autovacuum_vacuum_cost_delay = 0,
    toast.autovacuum_vacuum_cost_delay = 0,
    toast_tuple_target = 8160
);

-- Compressing bodies costs more than writing them.
ALTER TABLE halfway_entries ALTER value SET STORAGE EXTERNAL;

-- One whole commit. No lock is taken until all of it has arrived, and none is
-- held when it answers, so a client that freezes at any point blocks nobody.
CREATE PROCEDURE halfway_commit(
    condition_keys bytea[], condition_values bytea[], condition_shared boolean[], condition_slots integer[],
    range_starts bytea[], range_ends bytea[],
    deleted_keys bytea[],
    put_keys bytea[], put_values bytea[]
) LANGUAGE plpgsql AS $$
DECLARE
    lock_class CONSTANT integer := 1214344807;
    stored bytea;
BEGIN
    FOR i IN 1 .. coalesce(cardinality(condition_keys), 0) LOOP
        -- Row locks alone would not cover an absent key, and would let a stream of
        -- fenced commits starve a takeover. Advisory locks are granted in turn.
        IF condition_shared[i] THEN
            PERFORM pg_advisory_xact_lock_shared(lock_class, condition_slots[i]);
            SELECT value INTO stored FROM halfway_entries WHERE key = condition_keys[i] FOR SHARE;
        ELSE
            PERFORM pg_advisory_xact_lock(lock_class, condition_slots[i]);
            SELECT value INTO stored FROM halfway_entries WHERE key = condition_keys[i] FOR UPDATE;
        END IF;
        IF stored IS DISTINCT FROM condition_values[i] THEN
            RAISE 'another Halfway node got there first' USING ERRCODE = 'HW001';
        END IF;
    END LOOP;

    FOR i IN 1 .. coalesce(cardinality(range_starts), 0) LOOP
        DELETE FROM halfway_entries WHERE key >= range_starts[i] AND key < range_ends[i];
    END LOOP;
    IF deleted_keys IS NOT NULL THEN
        DELETE FROM halfway_entries WHERE key = ANY (deleted_keys);
    END IF;
    IF put_keys IS NOT NULL THEN
        INSERT INTO halfway_entries SELECT unnest(put_keys), unnest(put_values)
        ON CONFLICT (key) DO UPDATE SET value = excluded.value;
    END IF;
    COMMIT;
END
$$;
