package broker

import (
	"encoding/binary"
	"slices"

	"example.com/halfway/broker/message"
)

// A page is the record of all of an entity's entries whose sequence numbers
// share a multiple of pageLength. A commit rewrites each page that it touches,
// once. Messages mostly come and go in order, so that makes far fewer keys than
// a record for each entry, and keys are what the store spends its time on.
//
// Each entry is a byte of flags, its place in the page, and then varints, which
// are differences from the entry before where that makes them short.
const pageLength = 32

const (
	partMask    = 0b11
	stateShift  = 2
	stateMask   = 0b11
	hasHistory  = 1 << 4 // deliveries, hops and reason
	hasSession  = 1 << 5
	hasExtras   = 1 << 6
	isRewritten = 1 << 7
)

// save has the page of e, which is new, changed or gone, written with the group.
func (s *Source) save(e *entry) {
	entity, page := s.entity, e.sequence/pageLength
	// Sends and completions alternate, so the page is one of the last two.
	if entity.volatile() || slices.Contains(entity.dirtyPages[max(len(entity.dirtyPages)-2, 0):], page) {
		return
	}
	entity.dirty()
	entity.dirtyPages = append(entity.dirtyPages, page)
	estimate := 16 + len(e.extra().deadLetterSource)
	if e.session != nil {
		estimate += len(e.session.id)
	}
	entity.b.weigh(pageLength * estimate)
}

// saveCounter has the counter record written with the group.
func (e *Entity) saveCounter() {
	if !e.volatile() {
		e.dirty()
		e.dirtyCounter = true
	}
}

func (e *Entity) dirty() {
	if !e.dirtyCounter && len(e.dirtyPages) == 0 {
		e.b.group.dirty = append(e.b.group.dirty, e)
	}
}

// writeRecords stages e's changed records as they are when g is sealed.
func (e *Entity) writeRecords(g *group) {
	pages, counter, keys := e.dirtyPages, e.dirtyCounter, e.b.keys
	if e.dirtyPages, e.dirtyCounter = pages[:0], false; e.deleted || e.damaged {
		return
	}
	if counter {
		e.savedAccess = e.accessedAt
		key := g.cut(keys.record(g.arena, e.id, recordCounter))
		g.batch.Put(key, g.cut(appendInt(appendInt(g.arena, e.lastSequence), e.accessedAt)))
	}
	if e.hub != nil {
		e.hub.write(g)
	}
	slices.Sort(pages)
	for _, page := range slices.Compact(pages) {
		key := g.cut(appendInt(keys.record(g.arena, e.id, recordPage), page))
		if value := g.cut(e.appendPage(g.arena, page)); len(value) > 0 {
			g.batch.Put(key, value)
		} else {
			g.batch.Delete(key)
		}
	}
}

// pageCursor is the fields of the entry before.
type pageCursor struct{ originLag, enqueuedAt, ttl, pack int64 }

func appendDelta(buf []byte, last *int64, value int64) []byte {
	buf, *last = binary.AppendVarint(buf, value-*last), value
	return buf
}

func (f *fields) delta(last *int64) int64 {
	n := f.number()
	*last += int64(n>>1) ^ -int64(n&1)
	return *last
}

func (e *Entity) appendPage(buf []byte, page int64) []byte {
	var last pageCursor
	for part := range e.sources {
		for entry := range e.sources[part].all.from(page * pageLength) {
			if entry.sequence/pageLength != page {
				break
			}
			buf = entry.append(buf, &last)
		}
	}
	return buf
}

func (e *entry) flags() byte {
	flags := byte(e.part) | byte(e.state)<<stateShift
	if e.deliveries != 0 || e.hops != 0 || e.reason != noReason {
		flags |= hasHistory
	}
	if e.session != nil {
		flags |= hasSession
	}
	if e.extras != nil {
		flags |= hasExtras
		if e.extras.rewritten {
			flags |= isRewritten
		}
	}
	return flags
}

func (e *entry) append(buf []byte, last *pageCursor) []byte {
	flags := e.flags()
	buf = append(buf, flags, byte(e.sequence%pageLength))
	buf = appendDelta(buf, &last.originLag, e.sequence-e.origin)
	buf = appendDelta(buf, &last.enqueuedAt, e.enqueuedAt)
	buf = appendDelta(buf, &last.ttl, max(e.expiresAt-e.enqueuedAt, 0))
	buf = e.body.append(buf, last)
	if flags&hasHistory != 0 {
		buf = append(binary.AppendUvarint(buf, uint64(e.deliveries)), e.hops, byte(e.reason))
	}
	if e.session != nil {
		buf = appendText(buf, e.session.id)
	}
	if x := e.extras; x != nil {
		buf = appendText(x.patch.append(binary.AppendUvarint(buf, uint64(x.notBefore)), last), x.deadLetterSource)
	}
	return buf
}

// append writes a size, and unless that is 0 a pack and a slot.
func (r ref) append(buf []byte, last *pageCursor) []byte {
	if buf = binary.AppendUvarint(buf, uint64(r.size)); r.pack == nil {
		return buf
	}
	return append(appendDelta(buf, &last.pack, int64(r.pack.id)), r.slot)
}

// storedEntry is an entry as a page has it. Its texts are borrowed.
type storedEntry struct {
	entry
	flags                       byte
	body, patch                 storedRef
	notBefore                   int64
	sessionID, deadLetterSource []byte
}

type storedRef struct {
	pack uint64
	size uint32
	slot uint8
}

// entry reads what entry.append wrote.
func (f *fields) entry(page int64, last *pageCursor) (e storedEntry) {
	e.flags = f.byte()
	e.part, e.state = Part(e.flags&partMask), message.State(e.flags>>stateShift&stateMask)
	e.sequence = page*pageLength + int64(f.byte())
	e.origin, e.enqueuedAt = e.sequence-f.delta(&last.originLag), f.delta(&last.enqueuedAt)
	if ttl := f.delta(&last.ttl); ttl != 0 {
		e.expiresAt = e.enqueuedAt + ttl
	}
	e.body = f.ref(last)
	if e.flags&hasHistory != 0 {
		e.deliveries, e.hops, e.reason = uint32(f.number()), f.byte(), reason(f.byte())
	}
	if e.flags&hasSession != 0 {
		e.sessionID = f.text()
	}
	if e.flags&hasExtras != 0 {
		e.notBefore, e.patch, e.deadLetterSource = int64(f.number()), f.ref(last), f.text()
	}
	return e
}

func (f *fields) ref(last *pageCursor) (r storedRef) {
	if r.size = uint32(f.number()); r.size > 0 {
		r.pack, r.slot = uint64(f.delta(&last.pack)), f.byte()
	}
	return r
}

// page reads what Entity.appendPage wrote.
func (l *loader) page(owner *Entity, page int64, f *fields) error {
	var last pageCursor
	for main := owner.Source(Main); len(f.data) > 0; {
		stored := f.entry(page, &last)
		e := stored.entry
		e.body = l.ref(stored.body)
		if stored.flags&hasSession != 0 && main.RequiresSession() {
			e.session = main.session(message.BorrowString(stored.sessionID))
		}
		if stored.flags&hasExtras != 0 {
			e.setExtra(extras{
				notBefore: stored.notBefore, patch: l.ref(stored.patch),
				deadLetterSource: l.text(stored.deadLetterSource), rewritten: stored.flags&isRewritten != 0,
			})
		}
		if f.short || e.sequence/pageLength != page || !owner.plausible(&e) {
			return errDamagedRecord
		}
		owner.lastSequence = max(owner.lastSequence, e.sequence)
		owner.Source(e.part).index(e)
	}
	return nil
}

// plausible reports whether e could have written entry, and has not loaded it yet.
func (e *Entity) plausible(entry *entry) bool {
	if entry.part > TransferDeadLetters || entry.state > message.Scheduled || entry.reason > damaged || entry.body.pack == nil {
		return false
	}
	s := e.Source(entry.part)
	return entry.enqueuedAt > 0 && (entry.expiresAt == 0 || entry.expiresAt > entry.enqueuedAt) &&
		(entry.session != nil || !s.RequiresSession()) && s.all.get(entry.sequence) == nil
}

func (l *loader) ref(stored storedRef) ref {
	r, id := ref{size: stored.size, slot: stored.slot}, stored.pack
	if r.size == 0 {
		return r
	}
	if r.pack = l.packs[id]; r.pack == nil {
		r.pack = &pack{id: id}
		l.packs[id] = r.pack
	}
	for len(r.pack.slots) <= int(r.slot) {
		r.pack.slots = append(r.pack.slots, slot{})
	}
	return r
}
