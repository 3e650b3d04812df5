package directory

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"example.com/halfway/internal/store"
)

// The directory's keys in the store:
//
//	"dl" version (8)   the keys that this version changed, as a JSON list
//	"dr" key           a record
//	"dv"               the newest version (8)
const (
	logPrefix    = "dl"
	recordPrefix = "dr"
	versionKey   = "dv"

	logLength = 256 // a node that is further behind loads everything again
)

func encodeVersion(version uint64) []byte {
	if version == 0 {
		return nil
	}
	return binary.BigEndian.AppendUint64(nil, version)
}

func logKey(version uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte(logPrefix), version)
}

func distinct(keys []string) []string {
	slices.Sort(keys)
	return slices.Compact(keys)
}

// commit stores next as the version after its own, and publishes it.
func (d *Directory) commit(ctx context.Context, next *State, changed []string) error {
	changed = distinct(slices.AppendSeq(slices.Clone(changed), maps.Keys(d.unsaved)))
	entry, err := json.Marshal(changed)
	if err != nil {
		return err
	}
	var batch store.Batch
	if len(d.unsaved) == 0 { // else a failed commit may have raised it, and nobody else writes
		batch.Expect([]byte(versionKey), encodeVersion(next.version))
	}
	next.version++
	batch.Put([]byte(versionKey), encodeVersion(next.version))
	batch.Put(logKey(next.version), entry)
	if next.version > logLength {
		batch.Delete(logKey(next.version - logLength))
	}
	for _, key := range changed {
		if r := next.find(key); r != nil {
			batch.Put([]byte(recordPrefix+key), r.raw)
		} else {
			batch.Delete([]byte(recordPrefix + key))
		}
	}
	if err := d.store.Commit(ctx, &batch); err != nil {
		return err
	}
	clear(d.unsaved)
	d.publish(next, changed)
	return nil
}

// catchUp applies what others have committed. The values may be newer than the
// last log entry read; the next commit then conflicts and catches up again.
func (d *Directory) catchUp(ctx context.Context) error {
	next := *d.State()
	var changed []string
	// The scan starts at this node's own version, which is missing if the log has
	// moved on, or if the store has been put back to an earlier state.
	expected, intact := max(next.version, 1), next.version == 0
	err := d.store.Scan(ctx, logKey(expected), store.PrefixEnd([]byte(logPrefix)), func(key, value []byte) bool {
		var keys []string
		if intact = bytes.Equal(key, logKey(expected)) && json.Unmarshal(value, &keys) == nil; intact && expected > next.version {
			next.version, changed = expected, append(changed, keys...)
		}
		expected++
		return intact
	})
	switch {
	case err != nil:
		return err
	case !intact:
		return d.reload(ctx)
	case len(changed) == 0:
		return nil
	}
	changed = distinct(changed)
	keys := make([][]byte, len(changed))
	for i, key := range changed {
		keys[i] = []byte(recordPrefix + key)
	}
	values, err := d.store.GetMany(ctx, keys)
	if err != nil {
		return err
	}
	next.records = next.records.Clone()
	for i, key := range changed {
		if values[i] == nil {
			next.records.Delete(&record{key: key})
		} else {
			next.records.ReplaceOrInsert(&record{key: key, raw: values[i]})
		}
	}
	d.publish(&next, changed)
	return nil
}

// reload reads every record, and publishes those that differ.
func (d *Directory) reload(ctx context.Context) error {
	previous, next := d.State(), &State{records: newRecords()}
	var changed []string
	var damaged error
	err := d.store.Scan(ctx, []byte(recordPrefix), store.PrefixEnd([]byte(versionKey)), func(key, value []byte) bool {
		if name, ok := bytes.CutPrefix(key, []byte(recordPrefix)); ok {
			r := previous.find(string(name))
			if r == nil || !bytes.Equal(r.raw, value) {
				r = &record{key: string(name), raw: bytes.Clone(value)}
				changed = append(changed, r.key)
			}
			next.records.ReplaceOrInsert(r)
		} else if _, err := binary.Decode(value, binary.BigEndian, &next.version); err != nil {
			damaged = errors.New("the directory's version is damaged; restore a backup")
		}
		return true
	})
	if err = errors.Join(err, damaged); err != nil {
		return err
	}
	previous.records.Ascend(func(r *record) bool {
		if next.find(r.key) == nil {
			changed = append(changed, r.key)
		}
		return true
	})
	d.publish(next, changed)
	return nil
}
