package hybrid

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/hybrid/frames"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/wire"
)

const maxReason = 512

// refuse answers with err. For a WebSocket it is in the reason phrase as well,
// which is all that Azure's clients show.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	if !frames.IsUpgrade(r) {
		gate.WriteError(w, err)
		return
	}
	w.Header().Set(wire.ErrorHeader, string(fault.CodeOf(err))) // for the audit log, which does not see what follows a hijack
	refusal := recorder{Response: http.Response{Status: err.Error(), Header: http.Header{}}}
	gate.WriteError(&refusal, err)
	if fault.CodeOf(err) == fault.NoListener {
		refusal.StatusCode = http.StatusNotFound
	}
	refusal.Body, refusal.ContentLength = io.NopCloser(strings.NewReader(refusal.text.String())), int64(refusal.text.Len())
	(&visit{w: w, r: r}).respond(&refusal.Response)
}

type recorder struct {
	http.Response
	text strings.Builder
}

func (r *recorder) Header() http.Header         { return r.Response.Header }
func (r *recorder) WriteHeader(status int)      { r.StatusCode = status }
func (r *recorder) Write(b []byte) (int, error) { return r.text.Write(b) }

// respond passes on an answer, whose Status is its reason phrase alone. If the body
// fails, so does the sender's connection.
func (v *visit) respond(response *http.Response) {
	w, r := v.w, v.r
	if response.StatusCode == http.StatusNoContent || response.StatusCode == http.StatusNotModified {
		response.Body, response.ContentLength = http.NoBody, 0
	} else if r.Method == http.MethodHead {
		response.Body, response.ContentLength = http.NoBody, -1
	}
	control := http.NewResponseController(w)
	ordinary := response.Status == "" || strings.EqualFold(response.Status, http.StatusText(response.StatusCode))
	// The connection cannot be taken while the request's body is being read from it.
	if !ordinary && (v.upload == nil || v.upload.done()) && respondWithReason(control, r, response) {
		return
	}
	w.Header()["Content-Type"] = nil // rather than a guess from the body
	maps.Copy(w.Header(), response.Header)
	if response.ContentLength > 0 {
		w.Header().Set("Content-Length", strconv.FormatInt(response.ContentLength, 10))
	}
	w.WriteHeader(response.StatusCode)
	out := &pacedWriter{w, control.SetWriteDeadline, func() error { return nil }}
	if response.ContentLength < 0 {
		out.flush = control.Flush
		_ = out.flush() // a write notices
	}
	if _, err := io.Copy(out, response.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
}

// respondWithReason takes the connection, since net/http sends only the usual phrases.
func respondWithReason(control *http.ResponseController, r *http.Request, response *http.Response) bool {
	conn, _, err := control.Hijack()
	if err != nil {
		return false // HTTP/2 has no phrases
	}
	response.Status = strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, response.Status[:min(len(response.Status), maxReason)])
	response.ProtoMajor, response.ProtoMinor, response.Close, response.Request = 1, r.ProtoMinor, true, r
	if response.TransferEncoding = nil; response.ContentLength < 0 {
		response.TransferEncoding = []string{"chunked"}
	}
	_ = response.Write(&pacedWriter{conn, conn.SetWriteDeadline, func() error { return nil }}) // the sender sees that it is cut short
	_ = conn.Close()
	return true
}

// pacedWriter gives a sender idleTimeout to take each write.
type pacedWriter struct {
	w           io.Writer
	setDeadline func(time.Time) error
	flush       func() error
}

func (p *pacedWriter) Write(b []byte) (int, error) {
	_ = p.setDeadline(time.Now().Add(idleTimeout))
	n, err := p.w.Write(b)
	err = errors.Join(err, p.flush())
	_ = p.setDeadline(time.Time{})
	return n, err
}
