package hybrid

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// upload is a request's body, which may pause for idleTimeout at most.
type upload struct {
	body    io.Reader
	control *http.ResponseController

	mu    sync.Mutex
	ended bool
}

func (v *visit) startUpload() *upload {
	v.upload = &upload{body: v.r.Body, control: http.NewResponseController(v.w)}
	return v.upload
}

func (u *upload) Read(b []byte) (int, error) {
	u.limit(time.Now().Add(idleTimeout), false)
	n, err := u.body.Read(b)
	if errors.Is(err, io.EOF) {
		u.limit(time.Time{}, true)
	}
	return n, err
}

// stop ends a read in progress, unless the body is complete.
func (u *upload) stop() { u.limit(time.Now(), true) }

func (u *upload) done() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.ended
}

func (u *upload) limit(deadline time.Time, last bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.ended {
		u.ended = last
		_ = u.control.SetReadDeadline(deadline)
	}
}
