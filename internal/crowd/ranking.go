package crowd

// ranking knows, in constant time, which of its members has the highest score, as long
// as scores change by small steps. It has a ring of members for each score, and the last is not nil.
type ranking[T any] []*standing[T]

// standing is a member's place in one ranking. With a score of 0 it has none.
type standing[T any] struct {
	member         T
	score          int
	previous, next *standing[T]
}

// first returns, of those with the highest score, the one that has had it longest.
func (r *ranking[T]) first() T { return (*r)[len(*r)-1].member }

func (r *ranking[T]) set(s *standing[T], score int) {
	if s.score == score {
		return
	}
	rings := *r
	if s.score > 0 {
		if s.previous.next, s.next.previous = s.next, s.previous; s.next == s {
			rings[s.score-1] = nil
		} else if rings[s.score-1] == s {
			rings[s.score-1] = s.next
		}
	}
	if s.score = score; score > 0 {
		for len(rings) < score {
			rings = append(rings, nil)
		}
		if head := rings[score-1]; head == nil {
			rings[score-1], s.previous, s.next = s, s, s
		} else {
			s.previous, s.next = head.previous, head
			s.previous.next, head.previous = s, s
		}
	}
	for len(rings) > 0 && rings[len(rings)-1] == nil {
		rings = rings[:len(rings)-1]
	}
	*r = rings
}
