package broker

// deadlines is a heap of the entries that wait for a time: the end of their
// lock, of their delay, or of their life. It is not container/heap, which
// would allocate for every lock.
type deadlines []deadline

type deadline struct {
	at    int64
	entry *entry
}

// before keeps messages that are scheduled for one time in their order.
func (d deadline) before(other deadline) bool {
	return d.at < other.at || d.at == other.at && d.entry.sequence < other.entry.sequence
}

// settle puts d in the heap, starting from the vacant index i.
func (h deadlines) settle(i int, d deadline) {
	put := func(i int, d deadline) { h[i], d.entry.deadline = d, int32(i+1) }
	for parent := (i - 1) / 2; i > 0 && d.before(h[parent]); i, parent = parent, (parent-1)/2 {
		put(i, h[parent])
	}
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(d) {
			break
		}
		put(i, h[child])
	}
	put(i, d)
}

func (e *Entity) setDeadline(entry *entry, at int64) {
	if entry.deadline == 0 {
		e.deadlines = append(e.deadlines, deadline{})
		entry.deadline = int32(len(e.deadlines))
	}
	e.deadlines.settle(int(entry.deadline-1), deadline{at, entry})
	e.arm(at)
}

func (e *Entity) clearDeadline(entry *entry) {
	if entry.deadline == 0 {
		return
	}
	i, end := int(entry.deadline-1), len(e.deadlines)-1
	last := e.deadlines[end]
	e.deadlines[end], entry.deadline = deadline{}, 0
	if e.deadlines = e.deadlines[:end]; i < end {
		e.deadlines.settle(i, last)
	} else if end == 0 && cap(e.deadlines) > 4*slice {
		e.deadlines = nil
	}
}
