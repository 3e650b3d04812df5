package rest

import (
	"bytes"
	"errors"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
)

const (
	// uploadBudget bounds the request bodies that a namespace has in memory. Further
	// ones wait their turn, unread.
	uploadBudget = 256 << 20
	// A body must arrive within uploadGrace plus its size at slowestUpload.
	uploadGrace   = time.Minute
	slowestUpload = 64 << 10 // bytes a second
)

type uploads struct {
	budgets sync.Map // namespace -> *semaphore.Weighted
}

func (u *uploads) budget(namespace string) *semaphore.Weighted {
	found, ok := u.budgets.Load(namespace)
	if !ok {
		found, _ = u.budgets.LoadOrStore(namespace, semaphore.NewWeighted(uploadBudget))
	}
	budget, _ := found.(*semaphore.Weighted)
	return budget
}

// withBody calls use with the request's body, which is what: a message, say.
func (x *request) withBody(what string, limit int64, use func(body []byte) error) error {
	tooLarge := func() error {
		return fault.New(fault.TooLarge, "the %s is larger than the %s that %s takes; send less at once", what, schema.Size(limit), x.path)
	}
	size := x.r.ContentLength
	if size > limit {
		return tooLarge()
	} else if size < 0 {
		size = limit
	}
	budget := x.uploads.budget(x.call.Namespace)
	if err := budget.Acquire(x.r.Context(), size); err != nil {
		return err
	}
	defer budget.Release(size)

	control := http.NewResponseController(x.w)
	_ = control.SetReadDeadline(time.Now().Add(uploadGrace + time.Duration(size/slowestUpload)*time.Second))
	body := bytes.NewBuffer(make([]byte, 0, max(x.r.ContentLength, 0)+bytes.MinRead))
	_, err := body.ReadFrom(http.MaxBytesReader(x.w, x.r.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge()
	} else if err != nil {
		return fault.New(fault.Invalid, "the %s did not arrive whole: %w", what, err)
	}
	_ = control.SetReadDeadline(time.Time{})
	return use(body.Bytes())
}
