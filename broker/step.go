package broker

import "time"

// leastStep is how far the wall clock must jump for that to be noticed.
const leastStep = time.Second

// readClock sets b.now. Times that users name follow the wall clock when it is set,
// but a lock or an idle period is a length of time, and keeps it.
func (b *Broker) readClock() {
	now := time.Now()
	b.now = now.UnixMilli()
	step := b.now - b.steadySince.UnixMilli() - now.Sub(b.steadySince).Milliseconds()
	if b.steadySince.IsZero() {
		b.steadySince = now
	} else if max(step, -step) >= leastStep.Milliseconds() {
		b.steadySince = now
		for _, e := range b.entities {
			e.followStep(step)
		}
	}
}

func (e *Entity) followStep(step int64) {
	var locks []deadline
	for _, d := range e.deadlines {
		if d.entry.lock != 0 {
			locks = append(locks, d)
		}
	}
	for _, d := range locks {
		e.setDeadline(d.entry, d.at+step)
	}
	for part := range e.sources {
		for holder := range e.sources[part].holders {
			holder.until += step
		}
	}
	e.idleSince += step
	e.timerAt = 0
	e.arm(e.nextDeadline())
}
