package rest

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
)

// Limits of one namespace.
const (
	// It has this much of request bodies in memory, and further ones wait unread.
	// Small bodies have their own budget, so as not to wait behind large ones.
	smallBody   = 256 << 10
	smallBudget = 64 << 20
	largeBudget = 256 << 20

	// While its callers have yet to take answerBudget, nothing more is read for it.
	// An answer of up to smallAnswer fits in the socket, and is not counted.
	answerBudget = 512 << 20
	smallAnswer  = 32 << 10

	// maxSurveys bounds its administrative reads and applies, each of which may describe every entity.
	maxSurveys = 8
)

// transferDeadline is when a body of that size must have passed, in either direction.
func transferDeadline(size int64) time.Time {
	const grace, bytesPerSecond = time.Minute, 64 << 10
	return time.Now().Add(grace + time.Duration(size/bytesPerSecond)*time.Second)
}

// tenant is what the requests of one namespace hold.
type tenant struct {
	small, large, surveys *semaphore.Weighted
	maxWaiting            int64
	waiting               atomic.Int64
	serving               context.Context

	mu        sync.Mutex
	answering int64           // bytes
	reading   context.Context // ends with serving, and while answering is past its budget
	stop      context.CancelCauseFunc
}

func (h *Handler) tenantOf(namespace string) *tenant {
	found, ok := h.tenants.Load(namespace)
	if !ok {
		t := &tenant{
			small: semaphore.NewWeighted(smallBudget), large: semaphore.NewWeighted(largeBudget), surveys: semaphore.NewWeighted(maxSurveys),
			maxWaiting: h.maxWaiting, serving: h.serving,
		}
		t.reading, t.stop = context.WithCancelCause(t.serving)
		if found, ok = h.tenants.LoadOrStore(namespace, t); ok {
			t.stop(nil)
		}
	}
	t, _ := found.(*tenant)
	return t
}

func (h *Handler) forgetDeleted(namespace string, _, after *keys.Namespace) {
	if after != nil {
		return
	}
	if found, ok := h.tenants.LoadAndDelete(namespace); ok {
		t, _ := found.(*tenant)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.stop(nil)
	}
}

// startWaiting takes a place among the requests that wait, which stopWaiting gives back.
func (t *tenant) startWaiting() error {
	if t.waiting.Add(1) <= t.maxWaiting {
		return nil
	}
	t.stopWaiting()
	return fault.New(fault.Busy, "the namespace has its limit of %d requests waiting; try again, poll with fewer, or raise the node's --max-callers", t.maxWaiting)
}

func (t *tenant) stopWaiting() { t.waiting.Add(-1) }

// acquire takes from one of t's budgets, waiting if it must and may.
func (t *tenant) acquire(ctx context.Context, budget *semaphore.Weighted, amount int64) error {
	if budget.TryAcquire(amount) {
		return nil
	}
	if err := t.startWaiting(); err != nil {
		return err
	}
	defer t.stopWaiting()
	return budget.Acquire(ctx, amount)
}

// readable returns a context that ends when no more messages may be read, or why none may be now.
func (t *tenant) readable() (context.Context, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.answering >= answerBudget {
		return nil, errAnswersUntaken()
	}
	return t.reading, nil
}

func errAnswersUntaken() error {
	return fault.New(fault.Busy, "the namespace's callers have yet to take %d MiB of answers; try again", answerBudget>>20)
}

// answer counts an answer that is about to be written until done is called, and bounds the time for that.
func (t *tenant) answer(w http.ResponseWriter, size int64) (done func()) {
	if size <= smallAnswer {
		return func() {}
	}
	_ = http.NewResponseController(w).SetWriteDeadline(transferDeadline(size))
	t.countAnswer(size)
	return func() { t.countAnswer(-size) }
}

func (t *tenant) countAnswer(change int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	was := t.answering
	if t.answering += change; was < answerBudget && t.answering >= answerBudget {
		t.stop(errAnswersUntaken())
		t.reading, t.stop = context.WithCancelCause(t.serving)
	}
}

// survey has serve answer an administrative read or an apply in its turn.
func (t *tenant) survey(w http.ResponseWriter, r *http.Request, serve func(http.ResponseWriter) error) error {
	if err := t.acquire(r.Context(), t.surveys, 1); err != nil {
		return err
	}
	defer t.surveys.Release(1)
	return serve(paced{w})
}

// paced bounds the time for each write, so that a caller who takes nothing loses its turn.
type paced struct{ http.ResponseWriter }

func (p paced) Write(data []byte) (int, error) {
	_ = http.NewResponseController(p.ResponseWriter).SetWriteDeadline(transferDeadline(int64(len(data))))
	return p.ResponseWriter.Write(data)
}

func (p paced) Unwrap() http.ResponseWriter { return p.ResponseWriter }
