package rest

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
)

const (
	// A namespace has this much of request bodies in memory, and further ones wait
	// unread. Small bodies have their own budget, so as not to wait behind large ones.
	smallBody   = 256 << 10
	smallBudget = 64 << 20
	largeBudget = 256 << 20
	// A body must arrive within uploadGrace plus its size at slowestUpload.
	uploadGrace   = time.Minute
	slowestUpload = 64 << 10 // bytes a second
)

type uploads struct {
	budgets sync.Map // namespace -> *uploadBudgets
}

type uploadBudgets struct{ small, large *semaphore.Weighted }

func (u *uploads) of(namespace string) *uploadBudgets {
	found, ok := u.budgets.Load(namespace)
	if !ok {
		found, _ = u.budgets.LoadOrStore(namespace, &uploadBudgets{semaphore.NewWeighted(smallBudget), semaphore.NewWeighted(largeBudget)})
	}
	budgets, _ := found.(*uploadBudgets)
	return budgets
}

// withBody calls use with the request's body, which is what: a message, say.
func (x *request) withBody(what string, limit int64, use func(body []byte) error) error {
	declared, budgets := x.r.ContentLength, x.uploads.of(x.call.Namespace)
	// A body of unknown length is taken for a small one until it proves otherwise.
	sizes := []int64{min(limit, smallBody), limit}
	if declared >= 0 {
		sizes = []int64{declared}
	}
	var body bytes.Buffer
	for _, size := range sizes {
		if size > limit || int64(body.Len()) > size {
			break
		}
		budget := budgets.small
		if size > smallBody {
			budget = budgets.large
		}
		if err := budget.Acquire(x.r.Context(), size); err != nil {
			return err
		}
		body.Grow(int(max(declared, 0)) + bytes.MinRead)
		err := x.read(&body, size+1-int64(body.Len()))
		if length := int64(body.Len()); err == nil && length <= size {
			budget.Release(size - length)
			defer budget.Release(length)
			return use(body.Bytes())
		}
		if budget.Release(size); err != nil {
			return fault.New(fault.Invalid, "the %s did not arrive whole: %w", what, err)
		}
	}
	remedy := "send less, or raise its --max-message-size"
	if what == "batch" {
		remedy = "send fewer messages at once"
	}
	return fault.New(fault.TooLarge, "the %s is larger than the %s that %s takes; %s", what, schema.Size(limit), x.path, remedy)
}

func (x *request) read(into *bytes.Buffer, most int64) error {
	control := http.NewResponseController(x.w)
	_ = control.SetReadDeadline(time.Now().Add(uploadGrace + time.Duration(most/slowestUpload)*time.Second))
	_, err := into.ReadFrom(io.LimitReader(x.r.Body, most))
	if err == nil {
		_ = control.SetReadDeadline(time.Time{})
	}
	return err
}
