package broker

import (
	"context"
	"math"
	"slices"
	"time"
)

// Each trim leaves markers in the store, so there is a pause between two: a
// tenth of the retention, within these bounds. A hub that is over its size waits
// the shortest, or not at all once it is over by a quarter.
const (
	shortestTrimPause = 250 * time.Millisecond
	longestTrimPause  = 30 * time.Second
)

// retention is the state of a hub's trimming.
type retention struct {
	alarm
	trimming  bool
	trimmedAt int64
	failedAt  int64
	kept      int64 // the bytes that the last trim left, which may be a little over the limit
}

// trimDue returns when h next has something to remove, or 0.
func (h *EventHub) trimDue() (at int64) {
	settings := h.entity.settings.Load()
	var bytes, oldest int64
	for i := range h.partitions {
		if p := &h.partitions[i]; p.stored.end[bySequence] > p.trimmed[bySequence] {
			bytes, oldest = bytes+p.info().Bytes, earliest(oldest, p.trimmed[byTime])
		}
	}
	switch limit := settings.RetainBytes; {
	case oldest == 0:
		return 0
	case limit > 0 && bytes > max(limit, h.kept)+limit/4:
		at = h.entity.b.now
	case limit > 0 && bytes > max(limit, h.kept):
		at = h.trimmedAt + shortestTrimPause.Milliseconds()
	default:
		pause := min(max(settings.Retention/10, shortestTrimPause), longestTrimPause)
		at = max(oldest+settings.Retention.Milliseconds(), h.trimmedAt+pause.Milliseconds())
	}
	return max(at, h.failedAt+time.Second.Milliseconds())
}

func (h *EventHub) armTrim() {
	if at := h.trimDue(); h.needsAlarm(at) && !h.trimming {
		h.setAlarm(h.entity.b.now, at, h.beginTrim)
	}
}

func (h *EventHub) beginTrim() {
	e := h.entity
	if e.enter() != nil {
		return
	}
	defer e.b.leave()
	if h.timerAt = 0; h.trimming {
		return
	}
	h.trimming, h.trimmedAt = true, e.b.now
	extents := make([]extent, len(h.partitions))
	for i := range extents {
		extents[i] = h.partitions[i].extent()
	}
	settings, now := e.settings.Load(), e.b.now
	e.b.tasks.Go(func() {
		cuts, err := findCuts(h.ctx, extents, now-settings.Retention.Milliseconds(), settings.RetainBytes)
		h.endTrim(settings, extents, cuts, err)
	})
}

// findCuts returns for each log the point before which events are as old as
// expired, or beyond its share of limit.
func findCuts(ctx context.Context, extents []extent, expired, limit int64) ([]point, error) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	cuts, sizes := make([]point, len(extents)), make([]int64, len(extents))
	var err error
	for i, x := range extents {
		if cuts[i], err = x.seek(ctx, byTime, expired+1); err != nil {
			return nil, err
		}
		sizes[i] = x.end[byOffset] - cuts[i][byOffset]
	}
	share := shareOf(limit, sizes)
	for i, x := range extents {
		if sizes[i] <= share {
			continue
		}
		// The chunk in which the share starts stays, so no event goes that the limit has room for.
		if cuts[i], err = x.seek(ctx, byOffset, x.end[byOffset]-share+1); err != nil {
			return nil, err
		}
	}
	return cuts, nil
}

// shareOf returns the most that each partition may keep for all to fit within
// limit. The fullest give way, so a busy key does not push out a quiet one's events.
func shareOf(limit int64, sizes []int64) int64 {
	if limit == 0 {
		return math.MaxInt64
	}
	for i, size := range slices.Sorted(slices.Values(sizes)) {
		if share := limit / int64(len(sizes)-i); size > share {
			return share
		}
		limit -= size
	}
	return math.MaxInt64
}

func (h *EventHub) endTrim(settings *Settings, extents []extent, cuts []point, err error) {
	e := h.entity
	if e.enter() != nil {
		return
	}
	defer e.b.leave()
	if h.trimming, h.kept = false, 0; err != nil {
		h.failedAt = e.b.now
		e.b.config.Logger.Warn("cannot remove a hub's old events; trying again", "path", e.path, "error", err)
	}
	if settings == e.settings.Load() { // else the retention may have been lengthened
		for i, cut := range cuts {
			p := &h.partitions[i]
			h.kept += extents[i].end[byOffset] - cut[byOffset]
			cut[byTime] = max(cut[byTime], p.trimmed[byTime])
			p.cutTo(cut)
		}
	}
	h.armTrim()
}
